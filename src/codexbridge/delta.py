"""The contract for custom providers: one step of a reply as plain data, and its validator."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NoReturn, NotRequired, TypedDict

import msgspec

from .errors import BridgeError
from .support.codec import dumps, loads
from .support.validation import locate

_Position = Annotated[int, msgspec.Meta(ge=0)]
_Count = int | Annotated[float, msgspec.Meta(ge=-1e308, le=1e308)]  # the bounds refuse NaN and infinity


class ToolCallDelta(TypedDict, total=False):
    """A piece of the call at `index` (0 if absent). Another `id` at the same index begins another call."""

    index: _Position
    id: str
    type: str
    name: str
    arguments: str


class InputDetails(TypedDict, total=False):
    cached_tokens: _Count
    cache_write_tokens: _Count


class OutputDetails(TypedDict, total=False):
    reasoning_tokens: _Count


class UsageDelta(TypedDict):
    """Token counts so far, in the Responses API's terms. A later one replaces an earlier one."""

    input_tokens: _Count
    output_tokens: _Count
    total_tokens: _Count
    input_tokens_details: NotRequired[InputDetails]
    output_tokens_details: NotRequired[OutputDetails]


class ErrorDelta(TypedDict):
    """A failure, which ends the stream."""

    message: str
    code: NotRequired[str]


class CitationDelta(TypedDict):
    """A web source for the characters from `start` to `end` of the open text."""

    url: str
    title: NotRequired[str]
    start: NotRequired[_Position]
    end: NotRequired[_Position]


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

    tool_call: ToolCallDelta
    """This and the next two are other spellings of the fields above."""
    block_end: bool
    finish_reason: str | None


_SNAKE_CASE = {"tool_call": "toolCall", "finish_reason": "finishReason", "block_end": "blockEnd"}
# Where several fields are at fault, the first of these is named.
_FIELDS = tuple(
    "text refusal reasoning toolCall usage error finishReason key sealed search phase citation blockEnd".split()
)


def validate_delta(delta: object) -> ProviderStreamDelta:
    """A checked copy of `delta`, spelled in camelCase. Raises `BridgeError`, whose `path` names the field at fault."""
    if not isinstance(delta, dict | Mapping) or not delta:
        _refuse("delta", "it must be an object with at least one field")
    fields = {_SNAKE_CASE.get(name, str(name)): value for name, value in delta.items()}
    if len(fields) < len(delta):
        repeated = next(name for name in _SNAKE_CASE if name in delta and _SNAKE_CASE[name] in delta)
        _refuse(repeated, f"it repeats {_SNAKE_CASE[repeated]}")
    _refuse_unknown(fields, ProviderStreamDelta, "")
    if len(fields) > 1:
        fields = {name: fields[name] for name in _FIELDS if name in fields}
    try:
        valid = msgspec.convert(fields, ProviderStreamDelta)
    except msgspec.ValidationError as error:
        message, path = locate(error)
        _refuse(path.partition("[")[0], message)
    if "toolCall" in valid:
        _refuse_unknown(fields["toolCall"], ToolCallDelta, "toolCall.")
        if not valid["toolCall"]:
            _refuse("toolCall", "it must have at least one field")
    if "sealed" in valid:
        try:
            valid["sealed"] = loads(dumps(valid["sealed"]))
        except (TypeError, ValueError, RecursionError):
            _refuse("sealed", "it must be JSON within the limit of nesting")
    return valid


def _refuse_unknown(fields: Mapping[str, object], declared: type, prefix: str) -> None:
    """msgspec would drop these, and a misspelt `text` would be lost without a word."""
    for name in fields:
        if name not in declared.__annotations__:
            _refuse(f"{prefix}{name}", "it is not a known field")


def _refuse(path: str, reason: str) -> NoReturn:
    raise BridgeError(f"{path}: {reason}.", code="bridge.stream.invalid_transition", path=path)
