"""The shapes of what the bridge writes. Each union narrows on its `type` key.

Traffic that passes through untouched can hold more than is declared here.
"""

from typing import TypeAlias

from .protocols.chat.types import ChatEvent, ChatRequest
from .protocols.images.types import ImagesEvent
from .protocols.messages.types import MessagesEvent, MessagesRequest
from .protocols.responses.types import Response, ResponsesEvent, ResponsesItem, ResponsesRequest

UpstreamRequest: TypeAlias = ChatRequest | ResponsesRequest | MessagesRequest

__all__ = [
    "ChatEvent",
    "ChatRequest",
    "ImagesEvent",
    "MessagesEvent",
    "MessagesRequest",
    "Response",
    "ResponsesEvent",
    "ResponsesItem",
    "ResponsesRequest",
    "UpstreamRequest",
]
