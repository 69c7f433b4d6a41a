"""Newline-delimited JSON: each line is one event, and events have no names."""

from ..support.codec import Json, dump_lines, loads_object
from .base import Event, Framing, Splitter


class _LineSplitter(Splitter):
    __slots__ = ()

    def _cut(self, chunk: bytes) -> list[bytes]:
        *lines, unfinished = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(self.pending) + lines[0]
            self.pending.clear()
        self.pending += unfinished
        return [b"%b\n" % line for line in lines]


class _NewlineDelimited(Framing):
    content_type = "application/x-ndjson"
    splitter = _LineSplitter
    frame_ends = (b"\n",)
    filler = b"\n"

    def is_whole_body(self, opening: bytes, *, streamed: bool) -> bool:
        # A frame begins with a brace too, so at first only the request can tell the two apart.
        return opening in b"[<" or not streamed

    def is_frames_after_all(self, body: bytes) -> bool:
        first_line, _, rest = body.strip().partition(b"\n")
        return bool(rest) and loads_object(first_line) is not None

    def decode(self, frame: bytes) -> Event:
        return frame.strip(), b""

    def frame(self, data: bytes, name: str | None = None) -> bytes:
        return data + b"\n"

    def encode(self, events: list[Json]) -> bytes:
        return dump_lines(events)


NDJSON = _NewlineDelimited()
