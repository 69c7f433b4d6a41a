"""The contract for custom providers: one step of a reply as plain data, its validator, and its way into the machine."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NoReturn, NotRequired, TypedDict, cast

from ..codec import Json, dumps, loads
from ..errors import BridgeError, UpstreamError
from ..providers.profile import CustomReader
from ..request.identity import ToolIdentityMap
from ..sse import ServerSentEvent
from .blocks import Citation
from .ending import Usage
from .machine import Machine
from .roles import Reader


class ToolCallDelta(TypedDict, total=False):
    """A piece of the call at `index` (0 if absent). Another `id` at the same index begins another call."""

    index: int
    id: str
    type: str
    name: str
    arguments: str


class UsageDelta(TypedDict):
    """Token counts so far, in the Responses API's terms. A later one replaces an earlier one."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: NotRequired[dict[Literal["cached_tokens", "cache_write_tokens"], int]]
    output_tokens_details: NotRequired[dict[Literal["reasoning_tokens"], int]]


class ErrorDelta(TypedDict):
    """A failure, which ends the stream."""

    message: str
    code: NotRequired[str]


class CitationDelta(TypedDict):
    """A web source for the characters from `start` to `end` of the open text."""

    url: str
    title: NotRequired[str]
    start: NotRequired[int]
    end: NotRequired[int]


class SearchDelta(TypedDict):
    """A web search that the provider ran by itself."""

    query: str
    urls: NotRequired[list[str]]


class ProviderStreamDelta(TypedDict, total=False):
    """One step of a reply. Its fields apply in the order in which they are listed here."""

    error: ErrorDelta
    usage: UsageDelta
    key: str
    """Names the block for this delta's text, refusal or reasoning. Another key begins another block."""
    reasoning: str
    sealed: dict[str, Any]
    """State that ends the reasoning, and that the next turn's request brings back to the provider."""
    refusal: str
    search: SearchDelta
    toolCall: ToolCallDelta
    phase: Literal["commentary", "final_answer"]
    text: str
    citation: CitationDelta
    blockEnd: bool
    finishReason: str | None


_Check = Callable[[Any, str], Any]
_SNAKE_CASE = {"tool_call": "toolCall", "finish_reason": "finishReason", "block_end": "blockEnd"}


def _refuse(path: str, rule: str) -> NoReturn:
    raise BridgeError(f"{path} {rule}.", code="bridge.stream.invalid_transition", path=path)


def _rule(holds: Callable[[Any], bool], rule: str) -> _Check:
    return lambda value, path: value if holds(value) else _refuse(path, f"must be {rule}")


def _string(value: Any, path: str) -> str:
    return value if isinstance(value, str) else _refuse(path, "must be a string")


def _json_object(value: Any, path: str) -> Any:
    try:
        return loads(dumps(value)) if isinstance(value, dict) else _refuse(path, "must be an object")
    except (TypeError, ValueError, RecursionError):
        _refuse(path, "must be JSON within the limit of nesting")


def _object(fields: dict[str, _Check], required: str = "", *, closed: bool = False) -> _Check:
    """Unknown keys are refused in a closed object, which also cannot be empty, and dropped in any other."""
    needed = frozenset(required.split())

    def check(value: Any, path: str) -> Json:
        if (type(value) is not dict and not isinstance(value, Mapping)) or (closed and not value):
            _refuse(path or "delta", "must be a non-empty object" if closed else "must be an object")
        prefix = path and f"{path}."
        for name in value if closed else ():
            if name not in fields:
                _refuse(f"{prefix}{name}", "is not a known field")
        names = value if closed and len(value) == 1 else [name for name in fields if name in value or name in needed]
        return {name: fields[name](value.get(name), prefix + name) for name in names}

    return check


_count = _rule(lambda value: type(value) is int or (type(value) is float and math.isfinite(value)), "a finite number")
_index = _rule(lambda value: type(value) is int and value >= 0, "an integer, 0 or more")
_strings = _rule(lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value), "a list of strings")
_TOTALS = "input_tokens output_tokens total_tokens"
_FIELDS: dict[str, _Check] = {
    "text": _string,
    "refusal": _string,
    "reasoning": _string,
    "toolCall": _object({"index": _index} | dict.fromkeys(("id", "type", "name", "arguments"), _string), closed=True),
    "usage": _object(
        dict.fromkeys(_TOTALS.split(), _count)
        | {
            "input_tokens_details": _object({"cached_tokens": _count, "cache_write_tokens": _count}),
            "output_tokens_details": _object({"reasoning_tokens": _count}),
        },
        _TOTALS,
    ),
    "error": _object({"code": _string, "message": _string}, "message"),
    "finishReason": _rule(lambda value: value is None or isinstance(value, str), "a string or null"),
    "key": _string,
    "sealed": _json_object,
    "search": _object({"query": _string, "urls": _strings}, "query"),
    "phase": _rule(lambda value: value in ("commentary", "final_answer"), "'commentary' or 'final_answer'"),
    "citation": _object({"url": _string, "title": _string, "start": _index, "end": _index}, "url"),
    "blockEnd": _rule(lambda value: type(value) is bool, "true or false"),
}
_check_delta = _object(_FIELDS, closed=True)


def validate_delta(delta: object) -> ProviderStreamDelta:
    """A checked copy of `delta`, spelled in camelCase. Raises `BridgeError`, whose `path` names the field at fault."""
    if (type(delta) is dict or isinstance(delta, Mapping)) and not _SNAKE_CASE.keys().isdisjoint(delta):
        for snake, camel in _SNAKE_CASE.items():
            if snake in delta and camel in delta:
                _refuse(snake, f"repeats {camel}")
        delta = {_SNAKE_CASE.get(name, name): value for name, value in delta.items()}
    return cast(ProviderStreamDelta, _check_delta(delta, ""))


def apply_deltas(machine: Machine, deltas: Iterable[object], *, defer: bool) -> None:
    """Validate each delta and make its moves, until the machine has an ending."""
    finished = False
    for given in deltas:
        if machine.ending is not None:
            return
        delta = validate_delta(given)
        machine.ensure_started()
        if error := delta.get("error"):
            machine.fail(UpstreamError(error["message"], code=error.get("code", "server_error")))
            return
        if finished:
            apply_output(machine, {"usage": delta["usage"]} if "usage" in delta else {})
            if delta.keys() - {"usage", "finishReason"}:
                machine.context.log.dropped("output.after_finish", "output", "it came after the finish reason")
            continue
        apply_output(machine, delta)
        if reason := delta.get("finishReason"):
            (machine.defer_finish if defer else machine.finish)(reason)
            finished = True


def apply_output(machine: Machine, delta: ProviderStreamDelta) -> None:
    key = delta.get("key")
    if "usage" in delta:
        machine.set_usage(_usage(delta["usage"]))
    if reasoning := delta.get("reasoning"):
        machine.write("reasoning", reasoning, key)
    if "sealed" in delta:
        machine.seal(delta["sealed"], key)
    if refusal := delta.get("refusal"):
        machine.write("refusal", refusal, key)
    if "search" in delta:
        sources = [{"url": url, "title": url} for url in delta["search"].get("urls", ())]
        machine.add("search", {"query": delta["search"]["query"], "sources": sources})
    if call := delta.get("toolCall"):
        if call.get("type") == "custom" and (name := call.get("name")) and name not in (machine.context.tools or ()):
            machine.context.tools = machine.context.tools or ToolIdentityMap()
            machine.context.tools.add(name, "custom")
        machine.call(call.get("index", 0), call.get("id"), call.get("name"), call.get("arguments"))
    if text := delta.get("text"):
        machine.write("text", text, key, delta.get("phase"))
    if "phase" in delta and machine.latest is not None:
        machine.latest.phase = delta["phase"]
    if cited := delta.get("citation"):
        machine.cite(Citation(cited["url"], cited.get("title", ""), cited.get("start", 0), cited.get("end", 0)))
    if delta.get("blockEnd") and (block := machine.calls[call.get("index", 0)] if call else machine.latest):
        machine.end_block(block)


def _usage(given: UsageDelta) -> Usage:
    cache = given.get("input_tokens_details", {})
    counts = (
        given["input_tokens"],
        given["output_tokens"],
        cache.get("cached_tokens", 0),
        cache.get("cache_write_tokens", 0),
    )
    reasoning = given.get("output_tokens_details", {}).get("reasoning_tokens", 0)
    return Usage(*(max(0, int(count)) for count in (*counts, reasoning)))


class DeltaReader(Reader):
    """Runs a profile's own reader. Its finish is deferred to the end of input, as usage often comes last."""

    def __init__(self, machine: Machine, read: CustomReader) -> None:
        super().__init__(machine)
        self._read = read
        self._state: dict[str, Any] = {}

    def read(self, data: bytes, event: bytes) -> None:
        message = ServerSentEvent(data.decode(errors="replace"), event.decode(errors="replace") or "message")
        apply_deltas(self.machine, self._read(message, self._state), defer=True)

    def read_whole(self, body: bytes) -> None:
        self.read(body, b"reply")

    def end(self) -> None:
        if self.machine.deferred_reason is not None:
            self.machine.finish(self.machine.deferred_reason)
