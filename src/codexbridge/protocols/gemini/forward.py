"""The changes to a Gemini request that goes to a Gemini provider as it is."""

from collections.abc import Iterator

from ...request.context import Context
from ...request.envelope import Opener
from ...support.codec import Json
from ..fields import objects_in
from .framing import ARRAY
from .request_writer import spans_in
from .signatures import ON_CALL, PLACEHOLDER, is_ours, unpack

_SIGNATURE_KEYS = ("thoughtSignature", "thought_signature")


def accepts(body: Json, context: Context) -> bool:
    """The upstream is always asked for SSE, so a client that wants an array has it written."""
    return context.framing is not ARRAY


def fit(body: Json, context: Context) -> bool:
    return body.pop("model", None) is not None  # the path names it


def unwrap(body: Json, opener: Opener) -> None:
    """Each signature of ours gives way to the provider's own. A call that had none gets the placeholder."""
    for at, content in enumerate(objects_in(body.get("contents"))):
        for part in objects_in(content.get("parts")):
            is_call = bool(part.get("functionCall") or part.get("function_call"))
            for key in _SIGNATURE_KEYS:
                if is_ours(part.get(key)):
                    own = list(_own_signatures(part.pop(key), is_call, f"contents[{at}]", opener))
                    if own or is_call:
                        part[key] = own[-1] if own else PLACEHOLDER


def _own_signatures(signature: str, is_on_call: bool, path: str, opener: Opener) -> Iterator[object]:
    for carried in unpack(signature) or ():
        state = opener.open(carried.envelope, path) or {}
        if not is_on_call:
            yield from (span.signature for span in spans_in(state))
        elif ON_CALL in state:
            yield state[ON_CALL]
