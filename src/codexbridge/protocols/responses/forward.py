"""A Responses request that goes to a Responses provider as it is."""

from typing import Any

from msgspec import Struct

from ...request.compaction import unseal_summary
from ...request.context import Context
from ...request.envelope import Opener, is_envelope, is_our_id
from ...support.codec import Json
from ...support.validation import checked
from ..fields import objects_in
from .backend import fit_to_codex_backend
from .request_writer import reasoning_fields


class _Echoed(Struct):
    """What a keepalive or a failure of ours echoes. The rest of the request is for the upstream to judge."""

    tools: list[Json] | None = None
    text: Json | None = None
    reasoning: Json | None = None


def accepts(body: Json, context: Context) -> bool:
    previous = body.get("previous_response_id")
    if previous and (is_our_id(previous) or not context.profile.stateful):
        return False
    triggered = any(item.get("type") == "compaction_trigger" for item in objects_in(body.get("input"))[-1:])
    return context.profile.compacts or not (triggered or context.target.operation == "compact")


def fit(body: Json, context: Context) -> bool:
    checked(body, _Echoed)
    if context.profile.codex_backend:
        fit_to_codex_backend(body, context.log, compacting=context.target.operation == "compact")
    return context.profile.codex_backend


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
        return state and {"type": "reasoning", "summary": [], **reasoning_fields(state)}
    if not is_our_id(item.get("id")):
        return item
    # The provider would look our ids up in its store, and refuse the request.
    if item.get("type") in ("reasoning", "web_search_call"):
        return None
    return {name: value for name, value in item.items() if name != "id"}
