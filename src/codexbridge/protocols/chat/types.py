"""What we write in Chat Completions, for type checkers."""

from typing import Any, Literal, NotRequired, Required, TypeAlias, TypedDict, final

from ..openai import ErrorBody


class Function(TypedDict, total=False):
    name: str
    arguments: str


class ToolCall(TypedDict, total=False):
    index: int
    id: str
    type: Literal["function", "custom"]
    function: Function
    custom: dict[str, str]
    extra_content: dict[str, Any]


class Message(TypedDict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    reasoning_content: NotRequired[str]
    reasoning: NotRequired[str]
    reasoning_details: NotRequired[list[dict[str, Any]]]


class ChatRequest(TypedDict, total=False):
    """The body for a Chat provider. A profile can add fields of its own."""

    model: Required[str]
    messages: Required[list[Message]]
    stream: bool
    stream_options: dict[str, bool]
    tools: list[dict[str, Any]]
    tool_choice: str | dict[str, Any]
    parallel_tool_calls: bool
    response_format: dict[str, Any]
    reasoning_effort: str
    thinking: dict[str, Any]
    max_tokens: int
    max_completion_tokens: int
    temperature: float
    top_p: float
    stop: list[str]
    seed: int


class Delta(TypedDict, total=False):
    role: Literal["assistant"]
    content: str
    refusal: str
    reasoning_content: str
    tool_calls: list[ToolCall]
    annotations: list[dict[str, Any]]
    reasoning_details: list[dict[str, Any]]


class Choice(TypedDict):
    index: int
    delta: Delta
    finish_reason: Literal["stop", "length", "tool_calls", "content_filter"] | None


@final
class Chunk(TypedDict):
    id: str
    object: Literal["chat.completion.chunk"]
    created: int
    model: str
    choices: list[Choice]
    usage: NotRequired[dict[str, Any]]


@final
class Failure(TypedDict):
    error: ErrorBody


ChatEvent: TypeAlias = Chunk | Failure
"""A chunk, or the failure that ends a stream. Chat events have no `type`: narrow with `"choices" in event`."""
