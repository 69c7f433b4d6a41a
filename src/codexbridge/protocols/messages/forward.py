"""A Messages request that goes to a Messages provider: as it is, but for our envelopes and what the profile says."""

from typing import Any

from ...request.context import Context
from ...request.envelope import Opener, is_envelope, is_our_id
from ...request.forwarded import Layout
from ...request.model import File, Image, data_url
from ...support.codec import Json
from ..fields import objects_in, text_at
from .request_writer import sealed_blocks


def _read_media(block: Json) -> Image | File | None:
    if block.get("type") not in ("image", "document"):
        return None
    data, url = text_at(block, "source.data"), text_at(block, "source.url") or ""
    if data and text_at(block, "source.type") == "text":
        url = "data:text/plain," + data.replace("%", "%25")
    elif data:
        url = data_url(text_at(block, "source.media_type") or "", data)
    return Image(url) if block["type"] == "image" else File(url, text_at(block, "title"))


LAYOUT = Layout(
    conversation="messages",
    effort="output_config.effort",
    format_type="output_config.format.type",
    schema_key="input_schema",
    required_choice={"type": "any"},
    read_media=_read_media,
)


def fit(body: Json, context: Context) -> bool:
    is_changed = not context.profile.replays_state and _drop_thinking(body, context)
    return LAYOUT.fit(body, context) or is_changed


def _drop_thinking(body: Json, context: Context) -> bool:
    is_changed = False
    for at, message in enumerate(objects_in(body.get("messages"))):
        blocks = objects_in(message.get("content"))
        kept = [block for block in blocks if block.get("type") not in ("thinking", "redacted_thinking")]
        if len(kept) < len(blocks):
            context.log.dropped("reasoning.state", f"messages[{at}]", f"{context.profile.name} takes none back")
            message["content"], is_changed = kept or [{"type": "text", "text": "(thinking)"}], True
    if is_changed and text_at(body, "thinking.type") == "enabled":  # with a budget, a tool loop must begin signed
        context.log.degraded("reasoning.off", "thinking", "the history has no signed thinking")
        del body["thinking"]
    return is_changed


def unwrap(body: Json, opener: Opener) -> None:
    emptied = set()
    for at, message in enumerate(objects_in(body.get("messages"))):
        if isinstance(given := message.get("content"), list):
            message["content"] = [kept for block in given for kept in _unwrapped(block, f"messages[{at}]", opener)]
            if given and not message["content"]:
                emptied.add(id(message))
    if emptied:
        body["messages"] = [message for message in body["messages"] if id(message) not in emptied]


def _unwrapped(block: Any, path: str, opener: Opener) -> list[Any]:
    if not isinstance(block, dict):
        return [block]
    if is_envelope(block.get("signature")):
        return sealed_blocks(opener.open_or_drop(block["signature"], path) or {})
    if block.get("type") in ("server_tool_use", "web_search_tool_result") and is_our_id(
        block.get("id") or block.get("tool_use_id")
    ):
        return []
    if block.get("type") == "text" and not str(block.get("text")).strip():  # Anthropic refuses blank text
        return []
    if any(is_envelope(citation.get("encrypted_index")) for citation in objects_in(block.get("citations"))):
        del block["citations"]
    return [block]
