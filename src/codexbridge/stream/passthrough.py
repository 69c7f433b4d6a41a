"""The same protocol on both sides: whole frames go through untouched, while a silent machine watches."""

import re
from typing import Any, NamedTuple

from ..codec import Json, dumps, loads_object
from ..diagnostics import Diagnostics
from ..sse import Framer, escape_separators, fields_of
from .lane import Lane
from .machine import Machine
from .roles import Reader, Writer
from .translator import Out, Stream, concatenate

_MODEL = re.compile(rb'("model": ?)"[^"\\]*(?:\\.[^"\\]*)*"')


class Edits(NamedTuple):
    """The only changes to an upstream's own frames."""

    model: str | None  # the client's name for it, where the upstream was sent another
    refill: bool  # the ChatGPT backend leaves the final output empty, and SDKs read only that


class Passthrough(Stream[Out]):
    """Writes only where the upstream did not: keepalives, an ending after a cut, a stream for a JSON body."""

    def __init__(self, machine: Machine, reader: Reader, edits: Edits, *, hold_ending: bool = False) -> None:
        super().__init__(machine, reader, hold_ending=hold_ending)
        self._model, self._refills = edits
        self._log = machine.context.log
        # Nothing is lost on this path, whatever the watching reader cannot place.
        machine.writer, machine.context.log = Writer(machine.context), Diagnostics()
        self._first = self._last = b""
        self._own_ending: list[bytes] | None = None  # the upstream's terminal frame and what follows, until sent

    def keepalive(self) -> Out:
        if self.ending is None and not self._first:
            return self._deliver(self._writer.early_keepalive())
        if self.ending is None:
            self._resume()
            self._writer.keepalive()
        return self._flush()

    def body(self) -> Json:
        if self._own_ending is None:
            return super().body()
        body = self._reader.whole_body()
        return body if self._model is None else body | {"model": self._model}

    def _read_to_end(self, body: bytearray | None) -> None:
        if self._is_whole:
            self._machine.writer, self._machine.context.log = self._writer, self._log
        super()._read_to_end(body)
        if not self._is_whole and self.ending is not None and self.ending.error is None:
            self._own_ending = [self._reader.omitted_frame]

    def _repeat(self, lane: Lane, fragment: bytes, frame: bytes) -> Out:
        lane.block.content += fragment
        self._last = frame
        if self._model is not None:  # a frame that holds only a fragment has no other key of that name
            frame = _MODEL.sub(lambda found: found[1] + dumps(self._model), frame, count=1)
        return self._deliver(frame)

    def _forward(self, frame: bytes, data: bytes, terminated: bool) -> Out:
        if not terminated:
            frame = frame.rstrip(b"\r\n") + b"\n\n"
        ending = self._machine.ending
        if (self._model is not None and b'"model"' in data) or (self._refills and ending):
            frame = self._edited(frame, data)
        if self._reader.error or (ending and ending.error):
            frame = self._machine.context.without_key(frame)
        if ending is not None:
            self._own_ending = [frame]
            return self._flush()
        if data:
            self._first, self._last = self._first or frame, frame
        return self._deliver(frame)

    def _after_ending(self, frame: bytes, terminated: bool) -> Out:
        if self._own_ending is not None and (terminated or frame.rstrip().endswith(b"[DONE]")):
            self._own_ending.append(self._machine.context.without_key(frame))
        return self._flush()

    def _flush(self) -> Out:
        if self._machine.overruled:
            self._own_ending = None
        if self._own_ending is None:
            if self.ending is not None and self._terminal != "sent" and self._writer is not self._machine.writer:
                self._resume() if self._first else self._writer.start()
            return self._deliver(self._written_bytes())
        if not (self._terminal == "sent" or self._due_ending()):
            return self._deliver(b"")
        frames, self._own_ending = self._own_ending, []
        return self._deliver(b"".join(frames))

    def _edited(self, frame: bytes, data: bytes) -> bytes:
        given = loads_object(data) or {}
        event = dict(given)
        holder = next((key for key in ("response", "message") if isinstance(event.get(key), dict)), None)
        if holder == "response" and self._refills and self.ending and not event[holder].get("output"):
            event[holder] = self._reader.whole_body()
        if self._model is not None and holder is not None:
            event[holder] = event[holder] | {"model": self._model}
        elif self._model is not None and "model" in event:
            event["model"] = self._model
        return frame if event == given else frame.replace(data, escape_separators(dumps(event)))

    def _resume(self) -> None:
        self._writer.resume(_event_in(self._first) or {}, _event_in(self._last) or {})

    def _deliver(self, frames: bytes) -> Out:
        raise NotImplementedError


class BytePassthrough(Passthrough[bytes]):
    _join = staticmethod(b"".join)  # type: ignore[assignment]

    def _deliver(self, frames: bytes) -> bytes:
        return frames


class EventPassthrough(Passthrough[list[Any]]):
    _join = staticmethod(concatenate)

    def _deliver(self, frames: bytes) -> list[Any]:
        return [event for frame in Framer().split(frames) if (event := _event_in(frame))]


def _event_in(frame: bytes) -> Json | None:
    return loads_object(fields_of(frame).get(b"data", b"").decode(errors="replace"))
