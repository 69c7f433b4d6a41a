"""A Responses request that goes to a Responses provider: as it is, but for our envelopes and what the profile says."""

from typing import Any

from msgspec import Struct

from ...request.compaction import unseal_summary
from ...request.context import Context
from ...request.envelope import Opener, is_envelope, is_our_id
from ...request.forwarded import Layout, fit_developer_role
from ...request.model import File, Image
from ...support.codec import Json
from ...support.validation import checked
from ..fields import objects_in, text_at
from ..openai import as_data_url
from .backend import fit_to_codex_backend
from .request_writer import reasoning_fields


class _Echoed(Struct):
    """What a keepalive or a failure of ours echoes. The rest of the request is for the upstream to judge."""

    tools: list[Json] | None = None
    text: Json | None = None
    reasoning: Json | None = None


def _read_media(part: Json) -> Image | File | None:
    if part.get("type") == "input_image":
        return Image(text_at(part, "image_url") or "")
    if part.get("type") == "input_file":
        name = text_at(part, "filename")
        url = as_data_url(text_at(part, "file_data"), name) or text_at(part, "file_url")
        return File(url, name, text_at(part, "file_id"))
    return None


_LAYOUT = Layout(
    conversation="input",
    effort="reasoning.effort",
    format_type="text.format.type",
    schema_key="parameters",
    text_type="input_text",
    read_media=_read_media,
)


def accepts(body: Json, context: Context) -> bool:
    if not _LAYOUT.accepts(body, context):
        return False
    previous = body.get("previous_response_id")
    if previous and (is_our_id(previous) or not context.profile.stateful):
        return False
    triggered = any(item.get("type") == "compaction_trigger" for item in objects_in(body.get("input"))[-1:])
    return context.profile.compacts or not (triggered or context.target.operation == "compact")


def fit(body: Json, context: Context) -> bool:
    checked(body, _Echoed)
    profile = context.profile
    changes = [
        _LAYOUT.fit(body, context),
        fit_developer_role(objects_in(body.get("input")), context),
        not profile.replays_state and _drop_reasoning(body, context),
    ]
    if profile.codex_backend:
        fit_to_codex_backend(body, context.log, compacting=context.target.operation == "compact")
    return profile.codex_backend or any(changes)


def _drop_reasoning(body: Json, context: Context) -> bool:
    """The other items lose their ids, as a provider refuses a stored item that comes without its reasoning."""
    items = objects_in(body.get("input"))
    kept = [item for item in items if item.get("type") != "reasoning"]
    if len(kept) == len(items):
        return False
    context.log.dropped("reasoning.state", "input", f"{context.profile.name} takes none back")
    for item in kept:
        if item.get("type") in ("message", "function_call", "custom_tool_call"):
            item.pop("id", None)
    body["input"] = kept
    return True


def unwrap(body: Json, opener: Opener) -> None:
    if isinstance(body.get("input"), list):
        unwrapped = (_unwrapped(item, f"input[{at}]", opener) for at, item in enumerate(body["input"]))
        body["input"] = [item for item in unwrapped if item is not None]


def _unwrapped(item: Any, path: str, opener: Opener) -> Any:
    if not isinstance(item, dict):
        return item
    if is_envelope(envelope := item.get("encrypted_content", "")):
        if item.get("type") == "compaction":
            return {"type": "message", "role": "user", "content": unseal_summary(envelope, opener.limits, path)}
        state = opener.open_or_drop(envelope, path)
        fields = reasoning_fields(state or {})
        return {"type": "reasoning", "summary": [], **fields} if fields else None
    if not is_our_id(item.get("id")):
        return item
    # The provider would look our ids up in its store, and refuse the request.
    if item.get("type") in ("reasoning", "web_search_call"):
        return None
    return {name: value for name, value in item.items() if name != "id"}
