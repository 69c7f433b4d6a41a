"""Anthropic Messages."""

from collections.abc import Iterable

from ..._turns import Call
from ..._wire import Json, content, get, objects, string
from ..base import EMPTY_SCHEMA, SSE_QUIRKS, Oracle, Wire, ends_with
from . import check, meaning, render, requests

_REQUEST_KEYS = ("system", "stop_sequences", "anthropic_version", "output_config")
_BLOCKS = ("tool_use", "tool_result", "redacted_thinking", "image", "document")


def _recognises(body: Json) -> bool:
    if string(body, "type").startswith(("message", "content_block", "ping", "error")):
        return True
    blocks = [block for message in objects(body, "messages") for block in content(message)]
    return "messages" in body and (
        any(key in body for key in _REQUEST_KEYS)
        or any("name" in tool for tool in objects(body, "tools"))
        or any(block.get("type") in _BLOCKS or string(block, "thinking") for block in blocks)
    )


def _opening(prompt: str, tools: Iterable[str], stream: bool) -> Json:
    request = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 4096, "thinking": {"type": "adaptive"}}
    declared = [{"name": name, "input_schema": EMPTY_SCHEMA} for name in tools]
    return request | {"tools": declared} if declared else request


def _continuation(reply: Json, calls: list[Call], answer: str) -> list[Json]:
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": answer} for call in calls]
    return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results or answer}]


ORACLE = Oracle(
    name="messages",
    wire=Wire(frame=lambda event, style: style.frame(event, named=True)),
    quirks=(*SSE_QUIRKS, "keepalive", "done_marker", "empty_arguments", "input_in_start", "late_input_tokens"),
    recognises=_recognises,
    history_key="messages",
    from_wire=ends_with("/messages"),
    stable_fields=("system",),
    opening=_opening,
    continuation=_continuation,
    read_stream=meaning.stream,
    read_reply=meaning.reply,
    read_history=meaning.history,
    render_stream=render.stream,
    render_reply=render.reply,
    check_stream=check.stream,
    check_reply=check.reply,
    check_request=requests.check,
    render_error=render.error,
    error_fields={"error.message": str, "error.type": str, "type": "error"},
    has_refusals=False,
    has_unsigned_reasoning=False,
    signs_text=True,
    # Anthropic asks for earlier thinking only while thinking is on.
    wants_signatures=lambda request: get(request, "thinking", "type") in ("enabled", "adaptive"),
)
