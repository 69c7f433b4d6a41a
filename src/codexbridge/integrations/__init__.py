"""The I/O layers. The names here need no extra; the modules `transport` and `starlette` each need theirs."""

from ..stream.timers import Timeouts, Timers
from ._answer import Answer, AsyncAnswer, handle, handle_async
from ._candidate import Candidate
from ._captures import Captures
from ._cooldowns import Cooldowns
from ._discovery import discover
from ._keys import Key, Quotas
from ._options import Options, OverLimit
from ._profile_file import load_profile
from ._record import Capture, RequestRecord
from ._relay import Relay
from ._searxng import searxng
from ._shared import SharedCooldowns, SharedRedis
from ._streams import pace, wrap_events, wrap_sse
from ._websocket import WebSocketSession

__all__ = [
    "Answer",
    "AsyncAnswer",
    "Candidate",
    "Capture",
    "Captures",
    "Cooldowns",
    "Key",
    "Options",
    "OverLimit",
    "Quotas",
    "Relay",
    "RequestRecord",
    "SharedCooldowns",
    "SharedRedis",
    "Timeouts",
    "Timers",
    "WebSocketSession",
    "discover",
    "handle",
    "handle_async",
    "load_profile",
    "pace",
    "searxng",
    "wrap_events",
    "wrap_sse",
]
