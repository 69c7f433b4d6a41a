"""What a stream, a reply or a request's history says. Lenient, so that it reads providers and translations alike."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from ._turns import Call, Ending, Failure, Part, Protocol, Reasoning, Refusal, Text, Turn, Usage
from ._wire import DONE, Frame, Json, content, decode, frames, get, integer, is_whole, mapping, objects, parse, string

_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(["length", "max_tokens", "model_length", "model_context_window_exceeded"], "length"),
    **dict.fromkeys(["content_filter", "refusal", "sensitive"], "filter"),
    **dict.fromkeys(["error", "network_error", "insufficient_system_resource"], "error"),
}
_THINK = re.compile(r"\s*<think>(.*?)(?:</think>|\Z)(.*)", re.DOTALL)


def read(capture: bytes, protocol: Protocol) -> Turn:
    """What a stream or a whole reply says. Empty parts are left out; Chat's come as reasoning, words, then calls."""
    if not is_whole(capture):
        return {"chat": _chat_stream, "responses": _responses_stream, "messages": _messages_stream}[protocol](
            frames(capture)
        )
    body = mapping(parse(decode(capture)))
    if not body:
        return Turn(ending="cut")
    if protocol == "chat":
        return _chat([body], "message", "stop")
    if protocol == "responses":
        settled = {"status": "completed"} if body.get("status") == "completed" else {}  # OpenAI leaves some in progress
        return _response(body, [part for item in objects(body, "output") for part in _item(item | settled)])
    blocks = objects(body, "content")
    turn = _message(body, [part for block in blocks for part in _block(block)], "stop")
    if turn.ending != "stop" and turn.calls and blocks[-1].get("input") == {}:
        turn.calls[-1].finished = False  # a whole message cannot hold broken JSON, so a cut-off input is empty
    return turn


def read_history(request: Json, protocol: Protocol) -> list[Turn]:
    """The model's earlier turns, as a request replays them."""
    if protocol == "responses":
        runs = groupby(objects(request, "input"), lambda item: item.get("role") == "assistant" or _is_output(item))
        return [Turn(*(part for item in run for part in _item(item))) for ours, run in runs if ours]
    said = [message for message in objects(request, "messages") if message.get("role") == "assistant"]
    if protocol == "chat":
        return [Turn(*_chat_parts([message], True)) for message in said]
    return [Turn(*(part for block in content(message) for part in _block(block))) for message in said]


def _join(pieces: Iterable[str]) -> str:
    """Joins fragments, pairing up the halves of a character that was split between two."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _turn(parts: Iterable[Part], ending: Ending, usage: Usage | None, error: Any) -> Turn:
    kept = [part for part in parts if isinstance(part, Call) or part.text or getattr(part, "signature", "")]
    failure = Failure(message=string(error, "message") or string(error), code=string(error, "code") or None)
    return Turn(*kept, ending=ending, usage=usage, failure=failure if error else None)


def _chat_stream(found: list[Frame]) -> Turn:
    end = next((index for index, frame in enumerate(found) if frame.data == DONE), None)
    return _chat([frame.body for frame in found[:end]], "delta", "cut" if end is None else "stop")


def _chat(chunks: list[Json], key: str, unstated: Ending) -> Turn:
    choices = [choice for chunk in chunks for choice in objects(chunk, "choices") if not choice.get("index")]
    error = next((each["error"] for each in [*chunks, *choices] if each.get("error")), None)
    reasons = [reason for choice in choices if (reason := string(choice, "finish_reason"))]
    ending = _ENDINGS.get(reasons[-1], "stop") if reasons else unstated
    parts = list(_chat_parts([mapping(choice, key) for choice in choices], ending == "stop" and not error))
    counts = [chunk["usage"] for chunk in chunks if get(chunk, "usage", "prompt_tokens") is not None]
    turn = _turn(parts, ending, _usage(counts[-1], "prompt", "completion") if counts else None, error)
    return turn if reasons or error or turn.parts else Turn(ending="cut", usage=turn.usage)


def _chat_parts(deltas: list[Json], finished: bool) -> Iterator[Part]:
    said = [part for delta in deltas for part in content(delta)]
    details = [detail for delta in deltas for detail in objects(delta, "reasoning_details")]
    text = _join(string(part, "text") for part in said)
    # Details repeat the plain reasoning where both are sent.
    thought = (
        _join(string(delta, "reasoning_content") or string(delta, "reasoning") for delta in deltas)
        or _join(string(detail, "text") or string(detail, "summary") for detail in details)
        or _join(string(piece, "text") for part in said for piece in objects(part, "thinking"))
    )
    if tagged := _THINK.match(text):
        thought, text = thought + tagged[1], tagged[2]
    yield Reasoning(thought)
    yield from (Reasoning("", string(detail, "signature") or string(detail, "data")) for detail in details)
    yield Text(text)
    yield Refusal(_join(string(delta, "refusal") for delta in deltas))
    for pieces in _chat_calls(deltas):
        paths = [("function", "name"), ("id",), ("extra_content", "google", "thought_signature")]
        name, id, signature = (next(filter(None, (string(piece, *path) for piece in pieces)), "") for path in paths)
        arguments = _join(string(piece, "function", "arguments") for piece in pieces)
        yield Call(name, arguments, id, signature, finished=finished)


def _chat_calls(deltas: list[Json]) -> list[list[Json]]:
    """Each call's fragments. The index matches them up, but a new id always begins a new call."""
    calls: list[list[Json]] = []
    by_index: dict[int, list[Json]] = {}
    for delta in deltas:
        legacy = [{"function": delta["function_call"]}] if any(mapping(delta, "function_call").values()) else []
        for position, piece in enumerate(objects(delta, "tool_calls") or legacy):
            index = integer(piece, "index") if "index" in piece else position
            if index not in by_index or string(piece, "id") not in ("", by_index[index][0].get("id")):
                calls.append([])
                by_index[index] = calls[-1]
            by_index[index].append(piece)
    return calls


def _usage(counts: Json, given: str, made: str) -> Usage:
    flat = (integer(counts, key) for key in ("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens"))
    cached = integer(counts, f"{given}_tokens_details", "cached_tokens") or max(flat)
    reasoning = integer(counts, f"{made}_tokens_details", "reasoning_tokens")
    used, output = integer(counts, f"{given}_tokens"), integer(counts, f"{made}_tokens")
    apart = integer(counts, "total_tokens") == used + output + reasoning  # xAI leaves reasoning out of the output
    return Usage(used, output + reasoning * apart, cached, reasoning)


def _responses_stream(found: list[Frame]) -> Turn:
    items: dict[int | str, Json] = {}
    pieces: dict[int | str, list[str]] = defaultdict(list)
    closed, response, error = set[int | str](), Json(), None
    for frame in found:
        index = frame.item
        if frame.type in ("response.output_item.added", "response.output_item.done"):
            items[index] = mapping(frame.body, "item")
            closed |= {index} if frame.type.endswith(".done") else set()
        elif frame.type.endswith(".delta"):
            pieces[index].append(string(frame.body, "delta"))
        elif frame.type == "error":
            error = frame.body.get("error") or frame.body
        elif frame.type in ("response.completed", "response.incomplete", "response.failed"):
            response = {**mapping(frame.body, "response"), "status": frame.type.removeprefix("response.")}
            break
    parts = [] if items else [part for item in objects(response, "output") for part in _item(item)]
    for index, item in items.items():
        if index not in closed:
            so_far = _join(pieces[index])
            item = {**item, "arguments": so_far, "input": so_far, "content": so_far, "summary": []}
        # Codex runs a call that gets its done event, whatever its status says.
        parts += _item({**item, "status": "completed" if index in closed else "in_progress"})
    return _response({**response, "error": response.get("error") or error}, parts)


def _response(response: Json, parts: list[Part]) -> Turn:
    reason = _ENDINGS.get(string(response, "incomplete_details", "reason"), "length")
    endings: dict[str, Ending] = {"completed": "stop", "incomplete": reason, "failed": "error"}
    usage = _usage(counts, "input", "output") if (counts := mapping(response, "usage")) else None
    return _turn(parts, endings.get(string(response, "status"), "cut"), usage, response.get("error"))


def _is_output(item: Json) -> bool:
    return string(item, "type") in ("reasoning", "function_call", "custom_tool_call")


def _item(item: Json) -> Iterator[Part]:
    kind = item.get("type", "message")
    if kind == "message":
        for part in content(item):
            yield Refusal(string(part, "refusal")) if part.get("type") == "refusal" else Text(string(part, "text"))
    elif kind == "reasoning":
        thought = _join(string(part, "text") for part in objects(item, "summary") or content(item))
        yield Reasoning(thought, string(item, "encrypted_content"))
    elif _is_output(item):
        custom, finished = kind == "custom_tool_call", item.get("status") not in ("in_progress", "incomplete")
        name, arguments = string(item, "name"), string(item, "input" if custom else "arguments")
        yield Call(name, arguments, string(item, "call_id"), "", string(item, "namespace"), custom, finished)


def _messages_stream(found: list[Frame]) -> Turn:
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
    ending = _ENDINGS.get(string(message, "stop_reason"), "stop") if ending == "stop" else ending
    usage = Usage(used, integer(counts, "output_tokens"), cached) if counts else None
    return _turn(parts, ending, usage, message.get("error"))


def _block(block: Json, deltas: Iterable[Json] = (), closed: bool = True) -> Iterator[Part]:
    def joined(key: str) -> str:
        return _join(string(each, key) for each in [block, *deltas])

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
