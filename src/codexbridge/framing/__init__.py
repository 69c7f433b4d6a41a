"""How a stream of bytes divides into events."""

from .base import Framing
from .ndjson import NDJSON
from .sse import SSE

FRAMINGS: dict[str, Framing] = {"sse": SSE, "ndjson": NDJSON}
"""By the names that a profile's `framing` takes."""
