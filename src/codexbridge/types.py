"""The shapes of requests and events, for type checkers and for pydantic. Most unions narrow on their `type` key.

Traffic that passes through untouched can hold more than is declared here.
"""

from typing import TypeAlias

from .protocols.chat.types import ChatEvent, ChatRequest
from .protocols.converse.types import ConverseRequest
from .protocols.gemini.types import GeminiEvent, GeminiRequest
from .protocols.images.types import ImagesEvent
from .protocols.messages.types import MessagesEvent, MessagesRequest
from .protocols.responses.types import Response, ResponsesEvent, ResponsesItem, ResponsesRequest

UpstreamRequest: TypeAlias = ChatRequest | ResponsesRequest | MessagesRequest | GeminiRequest | ConverseRequest

__all__ = [
    "ChatEvent",
    "ChatRequest",
    "ConverseRequest",
    "GeminiEvent",
    "GeminiRequest",
    "ImagesEvent",
    "MessagesEvent",
    "MessagesRequest",
    "Response",
    "ResponsesEvent",
    "ResponsesItem",
    "ResponsesRequest",
    "UpstreamRequest",
]
