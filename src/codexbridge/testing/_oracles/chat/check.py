"""What the SDKs and agents need of a Chat Completions stream or reply."""

from ..._findings import Finding, Findings, require
from ..._wire import DONE, Frame, Json, integer, mapping, objects, string

_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")
_USAGE = dict.fromkeys(["usage.prompt_tokens", "usage.completion_tokens", "usage.total_tokens"], int)


def stream(frames: list[Frame]) -> Findings:
    end = next((i for i, frame in enumerate(frames) if frame.data == DONE or frame.body.get("error")), len(frames))
    chunks, rest = [frame for frame in frames[:end] if frame.body], frames[end:]
    choices: dict[int, _Choice] = {}
    first_id = ""
    for chunk in chunks:
        at = chunk.position
        yield from require(at, "shape", chunk.body, {"object": "chat.completion.chunk", "id": str, "choices": list})
        first_id = first_id or string(chunk.body, "id")
        if string(chunk.body, "id") not in ("", first_id):
            yield Finding(at, "stable-id", "the chunk's id changed")
        for choice in objects(chunk.body, "choices"):
            yield from require(at, "shape", choice, {"index": int, "delta": dict})
            yield from choices.setdefault(integer(choice, "index"), _Choice()).see(at, choice)
    yield from (Finding(frame.position, "ending", "data comes after the end") for frame in rest[1:] if frame.body)
    if rest and rest[0].body:
        yield from require(rest[0].position, "error", rest[0].body, {"error.message": str})
        if any(choice.finished for choice in choices.values()):
            yield Finding(rest[0].position, "ending", "an error follows a finish reason")
        return
    if not choices or not all(choice.finished for choice in choices.values()):
        yield Finding("end of stream", "ending", "there is neither a finish reason nor an error")
    elif not rest:
        yield Finding("end of stream", "done-marker", "the stream must end with [DONE]")
    if any(chunk.body.get("usage") for chunk in chunks):
        yield from require(chunks[-1].position, "usage", chunks[-1].body, _USAGE)


def reply(body: Json) -> Findings:
    yield from require("$", "shape", body, {"object": "chat.completion", "id": str, "choices": list})
    if body.get("usage") is not None:
        yield from require("$", "usage", body, _USAGE)
    if not objects(body, "choices"):
        yield Finding("$.choices", "ending", "there is no choice")
    for index, choice in enumerate(objects(body, "choices")):
        at, calls = f"$.choices[{index}]", objects(choice, "message", "tool_calls")
        yield from require(at, "shape", choice, {"index": int, "message.role": "assistant"})
        yield from _content(at, mapping(choice, "message"))
        yield from _reason(at, string(choice, "finish_reason"), bool(calls))
        for call in calls:
            if call.get("type") != "custom":
                yield from require(at, "shape", call, {"type": "function", "function.arguments": str})


def _content(at: str, message: Json) -> Findings:
    if message.get("content") is not None:
        yield from require(at, "shape", message, {"content": str})


def _reason(at: str, reason: str, called: bool) -> Findings:
    if reason not in _REASONS:
        yield Finding(at, "stop-reason", f"unknown finish reason {reason!r}")
    elif reason == ("stop" if called else "tool_calls"):
        yield Finding(at, "stop-reason", f"a turn {'with' if called else 'without'} calls finishes as {reason!r}")


class _Choice:
    """Follows one choice's deltas as the openai SDK adds them up."""

    def __init__(self) -> None:
        self.finished = self.has_role = False
        self.calls: set[int] = set()

    def see(self, at: str, choice: Json) -> Findings:
        delta = mapping(choice, "delta")
        yield from _content(at, delta)
        if delta.get("role") and self.has_role:
            yield Finding(at, "sent-once", "the role is repeated")
        self.has_role |= bool(delta.get("role"))
        if self.finished and (choice.get("finish_reason") or delta.get("content") or delta.get("tool_calls")):
            yield Finding(at, "ending", "output or another finish reason follows the finish reason")
        for piece in objects(delta, "tool_calls"):
            yield from self._fragment(at, piece)
        if choice.get("finish_reason") and not self.finished:
            self.finished = True
            yield from _reason(at, string(choice, "finish_reason"), bool(self.calls))
            if not self.has_role:
                yield Finding(at, "opening", "the role was never sent")

    def _fragment(self, at: str, piece: Json) -> Findings:
        yield from require(at, "shape", piece, {"index": int})
        index = integer(piece, "index")
        if index not in self.calls:
            if index != len(self.calls):
                yield Finding(at, "order", f"the next call's index must be {len(self.calls)}")
            self.calls.add(index)
            yield from require(at, "shape", piece, {"id": str, "type": "function", "function.name": str})
        elif piece.get("id") or string(piece, "function", "name"):
            yield Finding(at, "sent-once", f"call {index} gets an id or a name a second time")
