"""The neutral request and its parts, as an `on_request` hook sees them in every protocol."""

from .request.model import (
    Call,
    File,
    Image,
    Item,
    Message,
    Native,
    OutputFormat,
    Part,
    Reasoning,
    Request,
    Result,
    Text,
    Tool,
    ToolChoice,
    ToolRef,
    WebSearch,
)

__all__ = [
    "Call",
    "File",
    "Image",
    "Item",
    "Message",
    "Native",
    "OutputFormat",
    "Part",
    "Reasoning",
    "Request",
    "Result",
    "Text",
    "Tool",
    "ToolChoice",
    "ToolRef",
    "WebSearch",
]
