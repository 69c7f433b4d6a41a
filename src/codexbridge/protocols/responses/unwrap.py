"""Takes our envelopes out of a Responses request that goes to a Responses provider as it is."""

from typing import Any

from ...codec import Json
from ...request.compaction import unseal_summary
from ...request.envelope import Opener, is_envelope, is_our_id
from .request_writer import reasoning_fields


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
    return (
        None if item.get("type") in ("reasoning", "web_search_call") else {k: v for k, v in item.items() if k != "id"}
    )
