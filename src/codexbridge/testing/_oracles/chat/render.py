"""A turn as Chat Completions chunks or as a completion."""

from collections.abc import Iterator
from itertools import groupby, zip_longest

from ..._style import Event, Style
from ..._turns import Call, Part, Reasoning, Text, Turn, Usage
from ..._wire import DONE, Json
from ..base import openai_error
from .markup import with_calls_as_text


def stream(turn: Turn, style: Style) -> Iterator[Event]:
    def chunk(delta: Json | None, finish: str | None = None, **extra: object) -> Json:
        if delta is not None and "empty_fields" in style:
            delta = {"role": "assistant", "content": "", "reasoning_content": "", "tool_calls": None, **delta}
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return {**_envelope("chat.completion.chunk", style), "choices": choices, **extra}

    turn = with_calls_as_text(turn, style)
    if "preamble" in style:
        yield chunk(None, id="", object="", prompt_filter_results=[])
    if "no_role" not in style:
        yield chunk({"role": "assistant"})
    running = {"usage": _usage(Usage(turn.usage.input))} if turn.usage and "usage_repeated" in style else {}
    yield from (chunk(delta, None, **running) for delta in _deltas(turn, style))
    if turn.failure:
        yield openai_error(turn.failure)
    if turn.ending in ("cut", "error"):
        return
    usage = {"usage": _usage(turn.usage)} if turn.usage else {}
    # Without a finish reason, only output followed by the end marker tells a clean end from a failure.
    silent = "no_finish" in style and "no_done" not in style and turn.ending == "stop" and (turn.text or turn.calls)
    for _ in range(0 if silent else 2 if "finish_repeated" in style else 1):
        yield chunk({}, _finish(turn, style), **(usage if "usage_on_finish" in style else {}))
    if usage and (silent or "usage_on_finish" not in style):
        yield chunk(None, None, **usage)
    if "no_done" not in style:
        yield DONE


def reply(turn: Turn, style: Style) -> Json:
    turn = with_calls_as_text(turn, style)
    message: Json = {"role": "assistant", "content": turn.text or None, "refusal": turn.refusal or None}
    if turn.reasoning and _tagged(turn, style):
        message["content"] = f"<think>{turn.reasoning}</think>{turn.text}"
    elif turn.reasoning:
        message[_reasoning_key(turn, style)] = turn.reasoning
    if _signed(turn):
        thoughts = [part for part in turn.parts if isinstance(part, Reasoning)]
        message["reasoning_details"] = [_detail(part, index, part.text) for index, part in enumerate(thoughts)]
    if turn.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in turn.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish(turn, style)}
    usage = {"usage": _usage(turn.usage)} if turn.usage else {}
    return {**_envelope("chat.completion", style), "choices": [choice], **usage}


def _deltas(turn: Turn, style: Style) -> Iterator[Json]:
    parts, calls, thoughts = list[Part](turn.parts), 0, 0
    if turn.reasoning and _tagged(turn, style):
        parts = [Text(f"<think>{turn.reasoning}</think>"), *(p for p in parts if not isinstance(p, Reasoning))]
    for _, run in groupby(parts, type):
        fragments = []
        for part in run:
            if isinstance(part, Call):
                fragments.append(list(_fragments(part, calls, style)))
                calls += 1
            elif isinstance(part, Reasoning):
                yield from _thinking(turn, part, thoughts, style)
                thoughts += 1
            else:
                key = "content" if isinstance(part, Text) else "refusal"
                yield from ({key: piece} for piece in style.pieces(part.text))
        # Only an index of its own can tell one call's fragments from another's.
        mixed = "interleaved_calls" in style and "no_index" not in style and "shared_index" not in style
        rows = zip_longest(*fragments) if mixed else fragments
        yield from ({"tool_calls": [fragment]} for row in rows for fragment in row if fragment)


def _thinking(turn: Turn, part: Reasoning, index: int, style: Style) -> Iterator[Json]:
    for piece in style.pieces(part.text):
        details = {"reasoning_details": [_detail(Reasoning(), index, piece)]} if _signed(turn) else {}
        yield {_reasoning_key(turn, style): piece, **details}
    if part.signature:
        yield {"reasoning_details": [_detail(part, index, "")]}


def _fragments(call: Call, number: int, style: Style) -> Iterator[Json]:
    index = 0 if "shared_index" in style else number + ("index_from_one" in style)
    place = {} if "no_index" in style else {"index": index}
    pieces = style.arguments(call)
    yield {**place, **_call(call, pieces.pop() if "whole_calls" in style else "")}
    for piece in pieces:
        if "head_repeated" in style:
            yield {**place, **_call(Call(call.name, id=call.id), piece)}
        elif "head_emptied" in style:
            yield {**place, **_call(Call(""), piece), "type": ""}
        else:
            yield {**place, "function": {"arguments": piece}}


def _call(call: Call, arguments: str) -> Json:
    state = {"extra_content": {"google": {"thought_signature": call.signature}}} if call.signature else {}
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}, **state}


def _detail(part: Reasoning, index: int, text: str) -> Json:
    if part.redacted:
        return {"type": "reasoning.encrypted", "index": index, "data": part.signature}
    signature = {"signature": part.signature} if part.signature else {}
    return {"type": "reasoning.text", "index": index, "text": text, **signature}


def _signed(turn: Turn) -> bool:
    return any(isinstance(part, Reasoning) and part.signature for part in turn.parts)


def _tagged(turn: Turn, style: Style) -> bool:
    return "think_tags" in style and not _signed(turn)


def _reasoning_key(turn: Turn, style: Style) -> str:
    return "reasoning" if "reasoning_field" in style or _signed(turn) else "reasoning_content"


def _finish(turn: Turn, style: Style) -> str:
    normal = "tool_calls" if turn.calls and "finish_stop" not in style else "stop"
    return {"length": "length", "filter": "content_filter"}.get(turn.ending, normal)


def _envelope(kind: str, style: Style) -> Json:
    return {"id": f"chatcmpl-{style.serial}", "object": kind, "created": 1, "model": style.model}


def _usage(usage: Usage) -> Json:
    counts: Json = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
    counts["total_tokens"] = usage.input + usage.output
    if usage.cached:
        counts["prompt_tokens_details"] = {"cached_tokens": usage.cached}
    if usage.reasoning:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning}
    return counts
