"""A turn as Converse events or as a reply."""

from collections.abc import Iterator

from ..._style import Event, Style, left_open
from ..._turns import Call, Failure, Part, Reasoning, Turn, Usage
from ..._wire import Json, mapping, parse

_EXCEPTIONS = {400: "validationException", 429: "throttlingException", 503: "serviceUnavailableException"}


def stream(turn: Turn, style: Style) -> Iterator[Event]:
    whole = reply(turn, style)
    yield {"messageStart": {"role": "assistant"}}
    if is_shifted := "empty_first_block" in style:
        yield {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": ""}}}
        yield {"contentBlockStop": {"contentBlockIndex": 0}}
    for index, part in enumerate(turn.parts, is_shifted):
        place = {"contentBlockIndex": index}
        if isinstance(part, Call):
            yield {"contentBlockStart": {**place, "start": {"toolUse": {"toolUseId": part.id, "name": part.name}}}}
        for delta in _deltas(part, style):
            yield {"contentBlockDelta": {**place, "delta": delta}}
        if not left_open(turn, part):
            yield {"contentBlockStop": place}
    if turn.failure:
        yield {_EXCEPTIONS.get(turn.failure.status, "internalServerException"): error(turn.failure)}
    elif turn.ending != "cut":
        yield {"messageStop": {"stopReason": whole["stopReason"]}}
        yield {"metadata": {"usage": whole["usage"], "metrics": whole["metrics"]}}


def reply(turn: Turn, style: Style) -> Json:
    usage, normal = turn.usage or Usage(), "tool_use" if turn.calls else "end_turn"
    counts = {"inputTokens": usage.input - usage.cached, "outputTokens": usage.output}
    cached = {"cacheReadInputTokens": usage.cached} if usage.cached else {}
    return {
        "output": {"message": {"role": "assistant", "content": [_block(part) for part in turn.parts]}},
        "stopReason": {"length": "max_tokens", "filter": "content_filtered"}.get(turn.ending, normal),
        "usage": {**counts, **cached, "totalTokens": usage.input + usage.output},
        "metrics": {"latencyMs": 1},
    }


def error(failure: Failure) -> Json:
    return {"message": failure.message}


def _block(part: Part) -> Json:
    if isinstance(part, Call):
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": mapping(parse(part.arguments))}}
    if not isinstance(part, Reasoning):
        return {"text": part.text}
    if part.redacted:
        return {"reasoningContent": {"redactedContent": part.signature}}
    signature = {"signature": part.signature} if part.signature else {}
    return {"reasoningContent": {"reasoningText": {"text": part.text, **signature}}}


def _deltas(part: Part, style: Style) -> Iterator[Json]:
    if isinstance(part, Call):
        pieces = [""] if "empty_arguments" in style and part.arguments == "{}" else style.arguments(part)
        yield from ({"toolUse": {"input": piece}} for piece in pieces)
    elif not isinstance(part, Reasoning):
        yield from ({"text": piece} for piece in style.pieces(part.text))
    elif part.redacted:
        yield _block(part)
    else:
        yield from ({"reasoningContent": {"text": piece}} for piece in style.pieces(part.text))
        if part.signature:
            yield {"reasoningContent": {"signature": part.signature}}
