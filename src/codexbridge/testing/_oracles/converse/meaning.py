"""What a Converse stream, reply or history says."""

import json
from collections import defaultdict
from collections.abc import Iterator

from ..._turns import Call, Ending, Part, Reasoning, Text, Turn, Usage
from ..._wire import Frame, Json, get, integer, mapping, objects, string
from ..reading import ENDINGS, join, turn_of

_ENDINGS: dict[str, Ending] = {
    **ENDINGS,
    **dict.fromkeys(["guardrail_intervened", "content_filtered"], "filter"),
    **dict.fromkeys(["malformed_model_output", "malformed_tool_use"], "error"),
}


def reply(body: Json) -> Turn:
    if "output" not in body:
        return turn_of([], "error", None, body)
    blocks = objects(body, "output", "message", "content")
    turn = _turn(body, [part for block in blocks for part in _parts([block])], "stop")
    if turn.ending != "stop" and turn.calls and get(blocks[-1], "toolUse", "input") == {}:
        turn.calls[-1].finished = False  # a whole reply cannot hold broken JSON, so a cut-off input is empty
    return turn


def history(request: Json) -> list[Turn]:
    said = [message for message in objects(request, "messages") if message.get("role") == "assistant"]
    return [Turn(*(part for block in objects(each, "content") for part in _parts([block]))) for each in said]


def stream(found: list[Frame]) -> Turn:
    blocks: dict[int, list[Json]] = defaultdict(list)
    totals, closed = Json(), set[int]()
    ending: Ending = "cut"
    for frame in found:
        fields = mapping(frame.body, frame.name)
        index = integer(fields, "contentBlockIndex")
        if frame.name in ("contentBlockStart", "contentBlockDelta"):
            blocks[index].append(mapping(fields, "start") or mapping(fields, "delta"))
        elif frame.name == "contentBlockStop":
            closed.add(index)
        elif frame.name == "messageStop":
            totals, ending = totals | fields, "stop"
        elif frame.name == "metadata":
            totals |= fields
            break
        elif frame.name.endswith("Exception"):
            totals["error"], ending = fields, "error"
            break
        elif not frame.name:
            ending = "cut"
    parts = [part for index, pieces in blocks.items() for part in _parts(pieces, index in closed)]
    return _turn(totals, parts, ending)


def _turn(totals: Json, parts: list[Part], ending: Ending) -> Turn:
    counts = mapping(totals, "usage")
    cached = integer(counts, "cacheReadInputTokens")
    used = integer(counts, "inputTokens") + integer(counts, "cacheWriteInputTokens") + cached
    ending = _ENDINGS.get(string(totals, "stopReason"), "stop") if ending == "stop" else ending
    usage = Usage(used, integer(counts, "outputTokens"), cached) if counts else None
    return turn_of(parts, ending, usage, totals.get("error"))


def _parts(pieces: list[Json], closed: bool = True) -> Iterator[Part]:
    """`pieces` is one whole block, or the start and the deltas of one."""

    def joined(*path: str) -> str:
        return join(string(piece, *path) for piece in pieces)

    def reasoning(key: str) -> str:
        return joined("reasoningContent", key) or joined("reasoningContent", "reasoningText", key)

    if call := mapping(pieces[0], "toolUse"):
        whole = json.dumps(mapping(call, "input"), ensure_ascii=False) if closed else ""
        if call.get("type") != "server_tool_use":
            arguments = joined("toolUse", "input") or whole
            yield Call(string(call, "name"), arguments, string(call, "toolUseId"), finished=closed)
    elif hidden := reasoning("redactedContent"):
        yield Reasoning("", hidden, redacted=True)
    elif "reasoningContent" in pieces[0]:
        yield Reasoning(reasoning("text"), reasoning("signature"))
    elif text := joined("text") or join(string(p, "text") for p in objects(pieces[0], "citationsContent", "content")):
        yield Text(text)
