"""A turn as Messages events or as a message."""

from collections.abc import Iterator

from ..._style import Event, Style, left_open
from ..._turns import Call, Failure, Part, Reasoning, Turn, Usage
from ..._wire import DONE, Json, mapping, parse
from ..base import error_type


def stream(turn: Turn, style: Style) -> Iterator[Event]:
    whole = reply(turn, style)
    late = "late_input_tokens" in style
    early = {"input_tokens": 0, "output_tokens": 0} if late else {**whole["usage"], "output_tokens": 0}
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None, "usage": early}}
    for index, (part, block) in enumerate(zip(turn.parts, whole["content"], strict=True)):
        if "keepalive" in style:
            yield {"type": "ping"}
        at_once = isinstance(part, Call) and "input_in_start" in style and block["input"]
        blanks = {"text": "", "thinking": "", "signature": "", "input": {}}
        opening = block if at_once else {key: blanks.get(key, value) for key, value in block.items()}
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for delta in [] if at_once else _deltas(part, style):
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if not left_open(turn, part):
            yield {"type": "content_block_stop", "index": index}
    if turn.failure:
        yield error(turn.failure)
    elif turn.ending != "cut":
        usage = whole["usage"] if late else {"output_tokens": whole["usage"]["output_tokens"]}
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}
        if "done_marker" in style:
            yield DONE


def reply(turn: Turn, style: Style) -> Json:
    usage, normal = turn.usage or Usage(), "tool_use" if turn.calls else "end_turn"
    cached = {"cache_read_input_tokens": usage.cached} if usage.cached else {}
    return {
        "id": f"msg_{style.serial}",
        "type": "message",
        "role": "assistant",
        "model": style.model,
        "content": [_block(part) for part in turn.parts],
        "stop_reason": {"length": "max_tokens", "filter": "refusal"}.get(turn.ending, normal),
        "stop_sequence": None,
        "usage": {"input_tokens": usage.input - usage.cached, **cached, "output_tokens": usage.output},
    }


def error(failure: Failure) -> Json:
    return {"type": "error", "error": {"type": error_type(failure, "api_error"), "message": failure.message}}


def _block(part: Part) -> Json:
    if isinstance(part, Call):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": mapping(parse(part.arguments))}
    if not isinstance(part, Reasoning):
        return {"type": "text", "text": part.text}
    if part.redacted:
        return {"type": "redacted_thinking", "data": part.signature}
    return {"type": "thinking", "thinking": part.text, "signature": part.signature}


def _deltas(part: Part, style: Style) -> Iterator[Json]:
    if isinstance(part, Call):
        pieces = [""] if "empty_arguments" in style and part.arguments == "{}" else style.arguments(part)
        yield from ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
    elif not isinstance(part, Reasoning):
        yield from ({"type": "text_delta", "text": piece} for piece in style.pieces(part.text))
    elif not part.redacted:
        yield from ({"type": "thinking_delta", "thinking": piece} for piece in style.pieces(part.text))
        if part.signature:
            yield {"type": "signature_delta", "signature": part.signature}
