"""Sans-IO translation among OpenAI Responses, Chat Completions and Anthropic Messages."""

from .bridge import Bridge, rewrite_request
from .diagnostics import Diagnostic
from .errors import BridgeError, RequestError, UpstreamError
from .exchange import Exchange, ExchangeRecord, Reply
from .intake import strip_envelopes
from .limits import Limits
from .outbound import AdaptedRequest
from .providers import Profile, get_profile
from .request.identity import ToolIdentityMap
from .response_machine import ResponseStreamStateMachine, map_provider_deltas_to_events
from .sse import ServerSentEvent, SSEDecoder, encode_sse
from .stream.delta import ProviderStreamDelta, validate_delta
from .stream.ending import Ending, ResponseStreamPhase
from .stream.translator import Stream

__all__ = [
    "AdaptedRequest",
    "Bridge",
    "BridgeError",
    "Diagnostic",
    "Ending",
    "Exchange",
    "ExchangeRecord",
    "Limits",
    "Profile",
    "ProviderStreamDelta",
    "Reply",
    "RequestError",
    "ResponseStreamPhase",
    "ResponseStreamStateMachine",
    "SSEDecoder",
    "ServerSentEvent",
    "Stream",
    "ToolIdentityMap",
    "UpstreamError",
    "encode_sse",
    "get_profile",
    "map_provider_deltas_to_events",
    "rewrite_request",
    "strip_envelopes",
    "validate_delta",
]
