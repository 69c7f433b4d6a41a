"""Server-sent events, by the WHATWG rules (HTML, "Interpreting an event stream")."""

import re
from codecs import BOM_UTF8
from functools import lru_cache

from msgspec import Struct

from .errors import BridgeError, UpstreamError
from .limits import DEFAULT_LIMITS

_LF_BLANK_LINE = re.compile(rb"\n\n")
_ANY_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n?|\n)")
_LINE_END = re.compile(r"\r\n?|\n")
_RETRY = re.compile(rb" ?[0-9]{1,18}")
_CR = ord("\r")


class ServerSentEvent(Struct, frozen=True):
    """One event. `id` is the last id that the stream has set, and `retry` its last reconnection time."""

    data: str
    event: str = "message"
    id: str | None = None
    retry: int | None = None


class Framer:
    """Cuts a byte stream after each blank line. The frames, joined with `pending`, are exactly the input."""

    __slots__ = ("_blank_line", "_may_owe_lf", "pending")

    def __init__(self) -> None:
        self.pending = bytearray()
        self._blank_line = _LF_BLANK_LINE
        self._may_owe_lf = False

    def split(self, chunk: bytes) -> list[bytes]:
        pending = self.pending
        if _CR in chunk:
            self._blank_line = _ANY_BLANK_LINE
        frames = []
        # A frame that ends in CR goes out at once, so the LF of its CRLF can arrive later, alone.
        if self._may_owe_lf and chunk:
            self._may_owe_lf = False
            if chunk.startswith(b"\n"):
                frames.append(b"\n")
                chunk = chunk[1:]
        unsearched = max(0, len(pending) - 2)
        pending += chunk
        if self._blank_line.search(pending, unsearched):
            text, start = bytes(pending), 0
            for blank_line in self._blank_line.finditer(text, unsearched):
                frames.append(text[start : (start := blank_line.end())])
            del pending[:start]
            self._may_owe_lf = not pending and text.endswith(b"\r")
        return frames

    def rest(self) -> bytes:
        """What is left at the end of input: a frame that lacks its blank line, or nothing."""
        rest = bytes(self.pending)
        self.pending.clear()
        return rest


def lone_event(chunk: bytes) -> tuple[bytes, bytes] | None:
    """The data and the name of an event, if `chunk` is that one event in the usual layout, as nearly all are."""
    if _CR in chunk:
        return None
    head, _, rest = chunk.partition(b"data: ")
    data, _, end = rest.partition(b"\n")
    if end != b"\n":
        return None
    if not head:
        return data, b""
    return (data, name) if len(head) < 99 and (name := _name_in(head)) else None


@lru_cache(256)
def _name_in(head: bytes) -> bytes | None:
    found = re.fullmatch(rb"event: (.*)\n", head)
    return found[1] if found else None


def fields_of(frame: bytes) -> dict[bytes, bytes]:
    """A frame's fields by name. Several data lines are joined, and a comment has the empty name."""
    fields: dict[bytes, bytes] = {}
    data = []
    for line in frame.splitlines():  # bytes split at CR, LF and CRLF only, unlike str
        if line:
            name, _, value = line.partition(b":")
            if name == b"data":
                data.append(value.removeprefix(b" "))
            elif not (name == b"id" and b"\0" in value) and (name != b"retry" or _RETRY.fullmatch(value)):
                fields[name] = value.removeprefix(b" ")
    if data:
        fields[b"data"] = b"\n".join(data)
    return fields


def too_large(limit: int, what: str = "An event") -> UpstreamError:
    return UpstreamError(f"{what} from the upstream is over the limit of {limit} bytes.", code="limit_exceeded")


class SSEDecoder:
    """Turns bytes, cut anywhere, into events.

    An event over `max_event_bytes` raises `UpstreamError`, once every event before it has been returned.
    """

    def __init__(self, *, max_event_bytes: int = DEFAULT_LIMITS.event_bytes) -> None:
        self._framer = Framer()
        self._limit = max_event_bytes
        self._overflowed = False
        self._mark = BOM_UTF8
        self._id: str | None = None
        self._retry: int | None = None

    def feed(self, chunk: bytes) -> list[ServerSentEvent]:
        """The events that `chunk` completes."""
        if self._overflowed or self._mark or self._framer.pending or len(chunk) > self._limit:
            return self._events([] if self._overflowed else self._framer.split(chunk))
        lone = lone_event(chunk)
        return [self._event(*lone)] if lone else self._events(self._framer.split(chunk))

    def close(self) -> list[ServerSentEvent]:
        """End the input. Unlike a browser, this reads a last event that lacks its blank line, as providers omit it."""
        return self._events([] if self._overflowed else [self._framer.rest()])

    def _event(self, data: bytes, name: bytes) -> ServerSentEvent:
        event = name.decode("utf-8", "replace") if name else "message"
        return ServerSentEvent(data.decode("utf-8", "replace"), event, self._id, self._retry)

    def _events(self, frames: list[bytes]) -> list[ServerSentEvent]:
        events = []
        for frame in frames:
            if len(frame) > self._limit:
                self._overflowed = True
                break
            if self._mark:
                frame, self._mark = frame.removeprefix(self._mark), b""
            if lone := lone_event(frame):
                events.append(self._event(*lone))
                continue
            fields = fields_of(frame)
            if b"id" in fields:
                self._id = fields[b"id"].decode(errors="replace")
            if b"retry" in fields:
                self._retry = int(fields[b"retry"])
            if b"data" in fields:
                events.append(self._event(fields[b"data"], fields.get(b"event", b"")))
        if self._overflowed or len(self._framer.pending) > self._limit:
            self._overflowed = True
            if not events:
                raise too_large(self._limit)
        return events


def encode_sse(
    data: ServerSentEvent | str, *, event: str | None = None, id: str | None = None, retry: int | None = None
) -> bytes:
    """Write one event, given whole or by its fields. SSE has one line end, so CR and CRLF in `data` arrive as LF."""
    if isinstance(data, ServerSentEvent):
        return encode_sse(data.data, event=data.event, id=data.id, retry=data.retry)
    lines = []
    for name, value in ("event", None if event == "message" else event), ("id", id), ("retry", retry):
        if value is not None:
            if re.search("[\r\n\0]", str(value)):
                raise BridgeError(f"An SSE {name} cannot hold CR, LF or NUL.", code="bridge.sse.invalid", path=name)
            lines.append(f"{name}: {value}\n")
    lines += [f"data: {line}\n" for line in _LINE_END.split(data)]
    return "".join([*lines, "\n"]).encode()


def escape_separators(json: bytes) -> bytes:
    """Escape the characters at which `str.splitlines`, and so many Python clients, would break a frame."""
    if 0xE2 not in json and 0xC2 not in json:
        return json
    return (
        json.replace(b"\xc2\x85", rb"\u0085").replace(b"\xe2\x80\xa8", rb"\u2028").replace(b"\xe2\x80\xa9", rb"\u2029")
    )
