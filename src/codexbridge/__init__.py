"""Sans-IO translation among OpenAI Responses, Chat Completions and Anthropic Messages."""

from .bridge import Bridge, rewrite_request, strip_envelopes
from .diagnostics import Diagnostic
from .errors import BridgeError, RequestError, UpstreamError
from .exchange import Exchange
from .framing.sse import ServerSentEvent, SSEDecoder, encode_sse
from .limits import Limits
from .providers import Profile, get_profile
from .records import AdaptedRequest, ExchangeRecord, Reply
from .request.identity import ToolIdentityMap
from .response_machine import ResponseStreamStateMachine, map_provider_deltas_to_events
from .stream.delta import ProviderStreamDelta, validate_delta
from .stream.driver import Stream
from .stream.ending import Ending, ResponseStreamPhase
from .stream.moves import Hold

__all__ = [
    "AdaptedRequest",
    "Bridge",
    "BridgeError",
    "Diagnostic",
    "Ending",
    "Exchange",
    "ExchangeRecord",
    "Hold",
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
