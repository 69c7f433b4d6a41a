"""The changes to a Gemini request that goes to a Gemini provider as it is."""

from collections.abc import Iterator

from ...request.context import Context
from ...request.envelope import Opener
from ...support.codec import Json
from ..fields import objects_in
from .framing import ARRAY
from .signatures import PLACEHOLDER, is_ours, unpack


def accepts(body: Json, context: Context) -> bool:
    """Two things take a translation: an array for the client, and putting this provider's state back in its places."""
    label = f".{context.profile.issuer}."
    envelopes = (each.envelope for _, part, key in _our_signatures(body) for each in unpack(part[key]) or ())
    return context.framing is not ARRAY and all(each.endswith(".") or label not in each for each in envelopes)


def fit(body: Json, context: Context) -> bool:
    return body.pop("model", None) is not None  # the path names it


def unwrap(body: Json, opener: Opener) -> None:
    """Takes out other providers' state. A call gets the placeholder instead, as Gemini 3 refuses an unsigned one."""
    for at, part, key in _our_signatures(body):
        for carried in unpack(part.pop(key)) or ():
            opener.open(carried.envelope, f"contents[{at}]")  # which reports the loss
        if part.get("functionCall") or part.get("function_call"):
            part[key] = PLACEHOLDER


def _our_signatures(body: Json) -> Iterator[tuple[int, Json, str]]:
    """For each: the position of its turn, its part, and its key there."""
    for at, content in enumerate(objects_in(body.get("contents"))):
        for part in objects_in(content.get("parts")):
            for key in ("thoughtSignature", "thought_signature"):
                if key in part and is_ours(part[key]):
                    yield at, part, key
