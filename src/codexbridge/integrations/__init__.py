"""The I/O layers. The names here need no extra; the modules `transport` and `starlette` each need theirs."""

from ..stream.timers import Timeouts, Timers
from ._relay import Relay, RequestRecord
from ._routing import Candidate
from ._streams import pace, wrap_events, wrap_sse

__all__ = ["Candidate", "Relay", "RequestRecord", "Timeouts", "Timers", "pace", "wrap_events", "wrap_sse"]
