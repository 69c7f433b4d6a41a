"""How a stream of bytes divides into events."""

from .base import Framing
from .eventstream import EVENT_STREAM
from .ndjson import NDJSON
from .sse import SSE

FRAMINGS: dict[str, Framing] = {"sse": SSE, "ndjson": NDJSON, "aws-eventstream": EVENT_STREAM}
"""By the names that a profile's `framing` takes."""
