"""The shape of the request that we write for Converse. Bytes are base64 text, as on the wire."""

from typing import Any, Literal, NotRequired, TypedDict


class Block(TypedDict, total=False):
    """It has exactly one of these keys."""

    text: str
    image: dict[str, Any]
    document: dict[str, Any]
    toolUse: dict[str, Any]
    toolResult: dict[str, Any]
    reasoningContent: dict[str, Any]
    cachePoint: dict[str, str]


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: list[Block]


class InferenceConfig(TypedDict, total=False):
    maxTokens: int
    temperature: float
    topP: float
    stopSequences: list[str]


class ToolConfig(TypedDict):
    tools: list[dict[str, Any]]
    toolChoice: NotRequired[dict[str, Any]]


class ConverseRequest(TypedDict):
    """A request for Bedrock's Converse. The model is named in the path."""

    messages: list[Message]
    system: NotRequired[list[Block]]
    inferenceConfig: NotRequired[InferenceConfig]
    toolConfig: NotRequired[ToolConfig]
    outputConfig: NotRequired[dict[str, Any]]
    additionalModelRequestFields: NotRequired[dict[str, Any]]
