"""What we write in the Messages API, for type checkers."""

from typing import Any, Literal, Required, TypeAlias, TypedDict


class Turn(TypedDict):
    role: Literal["user", "assistant"]
    content: list[dict[str, Any]]


class MessagesRequest(TypedDict, total=False):
    """The body for a Messages provider. A profile can add fields of its own."""

    model: Required[str]
    max_tokens: Required[int]
    messages: Required[list[Turn]]
    system: list[dict[str, Any]]
    stream: bool
    tools: list[dict[str, Any]]
    tool_choice: dict[str, Any]
    thinking: dict[str, Any]
    output_config: dict[str, Any]
    temperature: float
    top_p: float
    stop_sequences: list[str]
    metadata: dict[str, str]


class Text(TypedDict):
    type: Literal["text"]
    text: str
    citations: list[dict[str, Any]] | None


class Thinking(TypedDict):
    type: Literal["thinking"]
    thinking: str
    signature: str


class ToolUse(TypedDict):
    type: Literal["tool_use", "server_tool_use"]
    id: str
    name: str
    input: dict[str, Any]


class SearchResult(TypedDict):
    type: Literal["web_search_tool_result"]
    tool_use_id: str
    content: list[dict[str, Any]]


class TextDelta(TypedDict):
    type: Literal["text_delta"]
    text: str


class ThinkingDelta(TypedDict):
    type: Literal["thinking_delta"]
    thinking: str


class SignatureDelta(TypedDict):
    type: Literal["signature_delta"]
    signature: str


class InputDelta(TypedDict):
    type: Literal["input_json_delta"]
    partial_json: str


class CitationsDelta(TypedDict):
    type: Literal["citations_delta"]
    citation: dict[str, Any]


class Usage(TypedDict):
    input_tokens: int
    cache_creation_input_tokens: int
    cache_read_input_tokens: int
    output_tokens: int
    output_tokens_details: dict[str, int] | None


class Stop(TypedDict):
    stop_reason: str
    stop_sequence: str | None


class MessageStart(TypedDict):
    type: Literal["message_start"]
    message: dict[str, Any]


class BlockStart(TypedDict):
    type: Literal["content_block_start"]
    index: int
    content_block: Text | Thinking | ToolUse | SearchResult


class BlockDelta(TypedDict):
    type: Literal["content_block_delta"]
    index: int
    delta: TextDelta | ThinkingDelta | SignatureDelta | InputDelta | CitationsDelta


class BlockStop(TypedDict):
    type: Literal["content_block_stop"]
    index: int


class MessageDelta(TypedDict):
    type: Literal["message_delta"]
    delta: Stop
    usage: Usage


class Signal(TypedDict):
    type: Literal["message_stop", "ping"]


class Failure(TypedDict):
    type: Literal["error"]
    error: dict[str, str]


MessagesEvent: TypeAlias = MessageStart | BlockStart | BlockDelta | BlockStop | MessageDelta | Signal | Failure
"""An event of a Messages stream."""
