"""What a Messages stream, reply or history says."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..._turns import Call, Ending, Part, Reasoning, Text, Turn, Usage
from ..._wire import Frame, Json, content, integer, mapping, objects, string
from ..reading import ENDINGS, join, turn_of


def reply(body: Json) -> Turn:
    blocks = objects(body, "content")
    turn = _message(body, [part for block in blocks for part in _block(block)], "stop")
    if turn.ending != "stop" and turn.calls and blocks[-1].get("input") == {}:
        turn.calls[-1].finished = False  # a whole message cannot hold broken JSON, so a cut-off input is empty
    return turn


def history(request: Json) -> list[Turn]:
    said = [message for message in objects(request, "messages") if message.get("role") == "assistant"]
    return [Turn(*(part for block in content(message) for part in _block(block))) for message in said]


def stream(found: list[Frame]) -> Turn:
    blocks: dict[int, Json] = {}
    deltas: dict[int, list[Json]] = defaultdict(list)
    message, closed = Json(), set[int]()
    ending: Ending = "cut"
    for frame in found:
        index = integer(frame.body, "index")
        if frame.type == "message_start":
            message = mapping(frame.body, "message")
        elif frame.type == "content_block_start":
            blocks[index] = mapping(frame.body, "content_block")
        elif frame.type == "content_block_delta":
            deltas[index].append(mapping(frame.body, "delta"))
        elif frame.type == "content_block_stop":
            closed.add(index)
        elif frame.type == "message_delta":
            counts = {key: count for key, count in mapping(frame.body, "usage").items() if count is not None}
            message |= {**mapping(frame.body, "delta"), "usage": mapping(message, "usage") | counts}
        elif frame.type in ("message_stop", "error"):
            message["error"], ending = frame.body.get("error"), "stop" if frame.type == "message_stop" else "error"
            break
    parts = [part for block in objects(message, "content") for part in _block(block)]
    parts += [part for index, block in blocks.items() for part in _block(block, deltas[index], index in closed)]
    return _message(message, parts, ending)


def _message(message: Json, parts: list[Part], ending: Ending) -> Turn:
    counts = mapping(message, "usage")
    cached = integer(counts, "cache_read_input_tokens")
    used = integer(counts, "input_tokens") + integer(counts, "cache_creation_input_tokens") + cached
    ending = ENDINGS.get(string(message, "stop_reason"), "stop") if ending == "stop" else ending
    usage = Usage(used, integer(counts, "output_tokens"), cached) if counts else None
    return turn_of(parts, ending, usage, message.get("error"))


def _block(block: Json, deltas: Iterable[Json] = (), closed: bool = True) -> Iterator[Part]:
    def joined(key: str) -> str:
        return join(string(each, key) for each in [block, *deltas])

    kind = block.get("type")
    if kind == "text":
        yield Text(joined("text"))
    elif kind == "thinking":
        yield Reasoning(joined("thinking"), joined("signature"))
    elif kind == "redacted_thinking":
        yield Reasoning("", joined("data"), redacted=True)
    elif kind == "tool_use":
        given = json.dumps(block.get("input"), ensure_ascii=False) if closed or block.get("input") else ""
        yield Call(joined("name"), joined("partial_json") or given, joined("id"), finished=closed)
