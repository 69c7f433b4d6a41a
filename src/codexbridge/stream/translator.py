"""Drives a reader and the machine with an upstream's bytes, and hands back what the writer made of them."""

from codecs import BOM_UTF8
from typing import Any, Generic, Literal, TypeVar

from ..codec import Json
from ..errors import BridgeError, UpstreamError
from ..sse import Framer, escape_separators, fields_of, lone_event, too_large
from ..upstream_errors import interrupted, read_error_body, unreadable
from .ending import Ending
from .lane import Lane, Scout, learn
from .machine import Machine
from .roles import Reader

Out = TypeVar("Out")

_BLANK = b" \t\r\n" + BOM_UTF8


class Stream(Generic[Out]):
    """One reply, translated as it arrives. Neither `feed` nor `close` raises because of the upstream's bytes."""

    def __init__(self, machine: Machine, reader: Reader, *, hold_ending: bool = False) -> None:
        self._machine = machine
        self._reader = reader
        self._writer = machine.writer
        self._limits = machine.context.limits
        self._framer = Framer()
        self._pending = self._framer.pending
        self._body: bytearray | None = bytearray()  # the input, for as long as it is not known to be SSE
        self._is_whole = False
        self._room = self._limits.stream_bytes
        self._terminal: Literal["held", "due", "sent"] = "held" if hold_ending else "due"
        self._lane: Lane | None = None
        self._scout = Scout()

    @property
    def ending(self) -> Ending | None:
        """How the turn ended, once that is known. There is then no need to read on."""
        return self._machine.ending

    @property
    def has_output(self) -> bool:
        """Whether the model has begun to answer. Until then, another upstream could take over unnoticed."""
        return self._machine.first_output_at is not None

    def feed(self, chunk: bytes) -> Out:
        """Take upstream bytes, cut anywhere, and return all that the client can be sent so far."""
        if not self._pending:
            lane = self._lane
            if lane is not None and (found := lane.read(chunk)):
                return found if lane.writer else self._repeat(lane, found, chunk)  # type: ignore[return-value]
            if not self._body and (lone := lone_event(chunk)):
                self._body = None
                return self._read(chunk, lone)
        if self._body is not None and not (chunk := self._sniff(self._body, chunk)):
            return self._flush()
        out = self._join([self._translate(frame) for frame in self._framer.split(chunk)])
        if self._pending and len(self._pending) > self._limits.event_bytes:
            self._pending.clear()
            self._fail(too_large(self._limits.event_bytes))
            return self._join([out, self._flush()])
        return out

    def keepalive(self) -> Out:
        """A real, harmless event that resets the client's idle timer. Comments do not reset Codex's."""
        if self._machine.ending is None:
            self._machine.ensure_started()
            self._writer.keepalive()
        return self._flush()

    def end_input(self, error: BaseException | str | None = None) -> Out:
        """With `hold_ending`, end the input but keep the terminal event back, for `close` to send or to fail."""
        if self._terminal == "sent" and not self._pending:
            return self._join([])
        rest, body, self._body = self._framer.rest(), self._body, None
        outputs = [self._read(rest, None, terminated=False)] if rest.strip() and error is None else []
        if self._machine.ending is None:
            try:
                if error is None:
                    self._read_to_end(body)
            except Exception as fault:
                self._fail(unreadable(fault, bytes(body or b"")))
            cause = "holds no event of its protocol" if self._machine.phase == "idle" else "broke off before its end"
            self._fail(interrupted(error or f"The upstream's reply {cause}."))
        return self._join([*outputs, self._flush()])

    def close(self, error: BaseException | str | None = None) -> Out:
        """End the input and return the rest, with exactly one ending. Pass `error` if the link broke."""
        out = self.end_input(error)
        if self._terminal != "held":
            return out
        self._terminal = "due"
        if error is not None:
            self._machine.retract(interrupted(error))
        return self._join([out, self._flush()])

    def body(self) -> Json:
        """The unstreamed form of the reply. It exists once there is an `ending`."""
        if self._machine.ending is None:
            raise BridgeError("The stream has not ended.", code="bridge.stream.missing_terminal")
        return self._writer.body(self._machine.ending)

    def _sniff(self, body: bytearray, chunk: bytes) -> bytes:
        """Providers send JSON where a stream was due, so the first byte decides. Returns what is SSE."""
        if not self._is_whole and (first := chunk.lstrip(_BLANK)[:1]):
            if first not in b"{[<":
                self._body = None
                return (bytes(body) + chunk).removeprefix(BOM_UTF8)
            self._is_whole = True
        if self._machine.ending is None:
            body += chunk
        if len(body) > self._limits.event_bytes:
            self._fail(too_large(self._limits.event_bytes, "A reply"))
        return b""

    def _read_to_end(self, body: bytearray | None) -> None:
        if body and self._is_whole:
            self._reader.read_whole(bytes(body))
        if self._machine.ending is None:
            self._reader.end()

    def _translate(self, frame: bytes) -> Out:
        if (lane := self._lane) is not None and (found := lane.read(frame)):
            return found if lane.writer else self._repeat(lane, found, frame)  # type: ignore[return-value]
        return self._read(frame, lone_event(frame))

    def _read(self, frame: bytes, lone: tuple[bytes, bytes] | None, terminated: bool = True) -> Out:
        """The general path."""
        if self._lane is not None:
            self._room -= self._scout.leave(self._lane)
            self._lane = None
        if self._machine.ending is not None:
            return self._after_ending(frame, terminated)
        data, size = b"", len(frame)
        self._room = room = self._room - size
        try:
            if room < 0:
                raise too_large(self._limits.stream_bytes, "The stream")
            if size > self._limits.event_bytes:
                raise too_large(self._limits.event_bytes)
            data, event = lone or _event_in(frame)
            text = self._reader.read(data, event) if data else None
        except Exception as fault:
            is_cut = not terminated and not isinstance(fault, UpstreamError)
            self._fail(interrupted("The upstream's reply broke off mid-event.") if is_cut else unreadable(fault, data))
            return self._flush()
        if text is None:
            self._scout.run = 0
        elif (before := self._scout.see(frame)) and (block := self._machine.open):
            is_one_event = len(self._writer.events) == 1
            out = self._forward(frame, data, terminated)
            room = min(room, self._limits.event_bytes)
            self._lane = learn(frame, before, text, self._reader.copies, block, room)
            if self._lane and is_one_event and isinstance(out, bytes):
                self._lane.remember_output(out, text, self._writer)
            return out
        return self._forward(frame, data, terminated)

    def _fail(self, error: UpstreamError) -> None:
        self._lane = None
        if self._machine.ending is None:
            self._machine.ensure_started()
            self._machine.fail(error)

    def _due_ending(self) -> Ending | None:
        """The ending, at the one moment at which the client is to be told it."""
        ending = self._machine.ending
        if ending is None or self._terminal == "sent" or (self._terminal == "held" and ending.error is None):
            return None
        self._terminal = "sent"
        return ending

    def _repeat(self, lane: Lane, fragment: bytes, frame: bytes) -> Out:
        self._machine.extend(lane.block, fragment.decode())
        return self._flush()

    def _after_ending(self, frame: bytes, terminated: bool) -> Out:
        return self._flush()

    def _written_bytes(self, frame: bytes = b"", data: bytes = b"", terminated: bool = True) -> bytes:
        """The arguments are unused: they let this be `ByteStream._forward` itself, which saves a call a frame."""
        writer = self._writer
        ending = self._machine.ending and self._due_ending()
        if ending:
            writer.end(ending)
        if not (events := writer.events):
            return b""
        writer.events = []
        out = escape_separators(writer.encode(events))
        return out + writer.trailer(ending) if ending else out

    def _forward(self, frame: bytes, data: bytes, terminated: bool) -> Out:
        """The output for a frame that the general path has read."""
        return self._flush()

    def _flush(self) -> Out:
        raise NotImplementedError

    def _join(self, outputs: list[Out]) -> Out:
        raise NotImplementedError


def concatenate(outputs: list[list[Any]]) -> list[Any]:
    return [event for events in outputs for event in events]


class EventStream(Stream[list[Any]]):
    _join = staticmethod(concatenate)

    def _flush(self) -> list[Any]:
        writer = self._writer
        if self._machine.ending is not None and (ending := self._due_ending()):
            writer.end(ending)
        events, writer.events = writer.events, []
        return events


class ByteStream(Stream[bytes]):
    _flush = _forward = Stream._written_bytes
    _join = staticmethod(b"".join)  # type: ignore[assignment]


def _event_in(frame: bytes) -> tuple[bytes, bytes]:
    fields = fields_of(frame)
    if b"data" not in fields and (b"error" in fields or frame.lstrip().startswith(b"{")):
        raise read_error_body(fields.get(b"error", frame))  # some servers write an error with no `data:`
    return fields.get(b"data", b""), fields.get(b"event", b"")
