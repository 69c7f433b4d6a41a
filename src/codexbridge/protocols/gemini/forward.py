"""The changes to a Gemini request that goes to a Gemini provider as it is."""

from collections.abc import Iterator

from ...request.context import Context
from ...request.envelope import Opener
from ...request.forwarded import fit_settings, objects_in
from ...support.codec import Json
from .framing import ARRAY
from .request_writer import CALL_ID
from .signatures import PLACEHOLDER, is_ours, unpack
from .wire import as_list, respelled

_CALL_KEYS = ("functionCall", "functionResponse", "function_call", "function_response")


def accepts(body: Json, context: Context) -> bool:
    """It takes a translation to write an array, to edit the history, or to put this provider's state back in place."""
    profile = context.profile
    if context.framing is ARRAY or not (profile.images == "all" and profile.files and profile.replays_state):
        return False
    envelopes = (each.envelope for _, part, key in _our_signatures(body) for each in unpack(part[key]) or ())
    return all(each.endswith(".") or f".{profile.issuer}." not in each for each in envelopes)


def fit(body: Json, context: Context) -> bool:
    """A profile names fields in camel case, so a body that it changes goes up in that spelling."""
    names_model = body.pop("model", None) is not None  # the path does that
    had_ids = CALL_ID in context.profile.refused_fields and _drop_call_ids(body, context)
    given = respelled(body)
    fit_settings(fitted := dict(given), context)
    if fitted == given:
        return names_model or had_ids
    body.clear()
    body.update(fitted)
    return True


def _drop_call_ids(body: Json, context: Context) -> bool:
    holders = objects_in([part.get(key) for _, part in _parts(body) for key in _CALL_KEYS])
    if dropped := [holder.pop("id") for holder in holders if "id" in holder]:
        context.log.repaired("history.call_id", "contents", f"{context.profile.name} takes no ids on calls")
    return bool(dropped)


def name_model(body: Json, context: Context) -> bool:
    """Google lists a model as `models/NAME`. The path has that prefix already, and a count's body may name it too."""
    context.upstream_model = context.upstream_model.removeprefix("models/")
    counted = body.get("generateContentRequest") or body.get("generate_content_request")
    if not (context.renamed and isinstance(counted, dict)):
        return False
    counted["model"] = f"models/{context.upstream_model}"
    return True


def unwrap(body: Json, opener: Opener) -> None:
    """Takes out other providers' state. A call gets the placeholder instead, as Gemini 3 refuses an unsigned one."""
    for at, part, key in _our_signatures(body):
        for carried in unpack(part.pop(key)) or ():
            opener.open(carried.envelope, f"contents[{at}]")  # which reports the loss
        if part.get("functionCall") or part.get("function_call"):
            part[key] = PLACEHOLDER


def _our_signatures(body: Json) -> Iterator[tuple[int, Json, str]]:
    """For each: the position of its turn, its part, and its key there."""
    for at, part in _parts(body):
        for key in ("thoughtSignature", "thought_signature"):
            if key in part and is_ours(part[key]):
                yield at, part, key


def _parts(body: Json) -> list[tuple[int, Json]]:
    contents = enumerate(objects_in(as_list(body.get("contents"))))
    return [(at, part) for at, content in contents for part in objects_in(as_list(content.get("parts")))]
