"""What Claude Code and the anthropic SDK need of a Messages stream or reply."""

from typing import Any

from ..._findings import Finding, Findings, require
from ..._wire import Frame, Json, integer, mapping, objects, string

_MESSAGE = {"id": str, "role": "assistant", "model": str, "content": list}
_USAGE = {"usage.input_tokens": int, "usage.output_tokens": int}
_BLOCK_FIELDS: dict[str, dict[str, Any]] = {
    "text": {"text": str},
    "thinking": {"thinking": str, "signature": str},
    "redacted_thinking": {"data": str},
    "tool_use": {"id": str, "name": str, "input": dict},
}
# For each kind of delta: how the type of its block ends, and its own field.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": ("tool_use", "partial_json"),
}


def stream(frames: list[Frame]) -> Findings:
    events = [frame for frame in frames if frame.body and frame.type != "ping"]
    if events and events[0].type not in ("message_start", "error"):
        yield Finding(events[0].position, "opening", "message_start must come first")
    blocks, reason, ended, called = _Blocks(), "", False, False
    for event in events:
        at = event.position
        if event.name != event.type:
            yield Finding(at, "event-name", "the event line must repeat the type")
        if ended:
            yield Finding(at, "ending", f"{event.type} comes after the end")
        elif event.type == "message_start":
            if event is not events[0]:
                yield Finding(at, "opening", "message_start must come first, once")
            yield from _message(at, mapping(event.body, "message"))
            reason, called = string(event.body, "message", "stop_reason"), _called(mapping(event.body, "message"))
        elif event.type.startswith("content_block_"):
            yield from blocks.see(event)
        elif event.type == "message_delta":
            yield from require(at, "usage", event.body, {"usage.output_tokens": int})
            reason = string(event.body, "delta", "stop_reason") or reason
        elif event.type == "message_stop":
            yield from _reason(at, reason, called or "tool_use" in blocks.kinds.values())
            if blocks.open and reason in ("end_turn", "tool_use"):
                yield Finding(at, "unclosed", f"block {min(blocks.open)} never got content_block_stop")
        elif event.type == "error":
            yield from require(at, "error", event.body, {"error.type": str, "error.message": str})
        ended |= event.type in ("message_stop", "error")
    if not ended:
        yield Finding("end of stream", "ending", "there is neither message_stop nor an error")


def reply(body: Json) -> Findings:
    yield from require("$", "shape", body, {"type": "message"})
    yield from _message("$", body)
    yield from _reason("$.stop_reason", string(body, "stop_reason"), _called(body))


def _called(message: Json) -> bool:
    return any(block.get("type") == "tool_use" for block in objects(message, "content"))


def _message(at: str, message: Json) -> Findings:
    yield from require(at, "shape", message, _MESSAGE)
    yield from require(at, "usage", message, _USAGE)
    for block in objects(message, "content"):
        yield from _block(at, block)


def _block(at: str, block: Json) -> Findings:
    yield from require(at, "shape", block, {"type": str, **_BLOCK_FIELDS.get(string(block, "type"), {})})


def _reason(at: str, reason: str, called: bool) -> Findings:
    if reason in ("", "end_turn" if called else "tool_use"):
        yield Finding(at, "stop-reason", f"a turn {'with' if called else 'without'} calls stops as {reason or None!r}")


class _Blocks:
    """Follows each content block from start to stop."""

    def __init__(self) -> None:
        self.kinds: dict[int, str] = {}
        self.open: set[int] = set()

    def see(self, event: Frame) -> Findings:
        at, index = event.position, integer(event.body, "index")
        yield from require(at, "shape", event.body, {"index": int})
        if event.type == "content_block_start":
            if self.open or index != len(self.kinds):
                yield Finding(at, "order", "blocks must be numbered from 0, and each stop before the next starts")
            self.kinds[index] = string(event.body, "content_block", "type")
            self.open.add(index)
            yield from _block(at, mapping(event.body, "content_block"))
        elif index not in self.open:
            yield Finding(at, "order", f"{event.type} is for a block that is not open")
        elif event.type == "content_block_stop":
            self.open.remove(index)
        elif (kind := string(event.body, "delta", "type")) in _DELTAS:
            suits, field = _DELTAS[kind]
            yield from require(at, "shape", event.body, {f"delta.{field}": str})
            if not self.kinds[index].endswith(suits):
                yield Finding(at, "order", f"a {kind} is sent to a {self.kinds[index]} block")
