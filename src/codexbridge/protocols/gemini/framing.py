"""The two forms of a stream to a Gemini client."""

from ...framing.base import Event, Framing
from ...framing.ndjson import NDJSON
from ...framing.sse import SSE
from ...support.codec import Json, dump_lines


class _DataOnly(type(SSE)):  # type: ignore[misc]
    """Gemini CLI loses the stream at a comment, and the Python SDK raises."""

    filler = b"\n"

    def decode(self, frame: bytes) -> Event:
        """A failure is JSON with no `data:` before it."""
        return (frame, b"") if frame.startswith(b"{") else SSE.decode(frame)


class _Array(type(NDJSON)):  # type: ignore[misc]
    """One JSON array, with an element on each line. The writer adds the brackets."""

    content_type = "application/json"

    def encode(self, events: list[Json]) -> bytes:
        return dump_lines(events).replace(b"\n", b",\n")


DATA_ONLY_SSE: Framing = _DataOnly()
ARRAY: Framing = _Array()
