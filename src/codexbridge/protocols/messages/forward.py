"""Takes our envelopes out of a Messages request that goes to a Messages provider as it is."""

from typing import Any

from ...request.envelope import Opener, is_envelope, is_our_id
from ...support.codec import Json
from ..fields import objects_in
from .request_writer import sealed_blocks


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
    if block.get("type") == "text" and not str(block.get("text")).strip():  # other providers write these
        return []
    if any(is_envelope(citation.get("encrypted_index")) for citation in objects_in(block.get("citations"))):
        del block["citations"]
    return [block]
