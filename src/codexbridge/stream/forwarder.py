"""The same protocol on both sides: the client gets the upstream's own frames, while a silent machine watches."""

import re

from ..framing.base import Framing
from ..support.codec import Json, dumps, escape_separators, loads, loads_object
from .ending import Ending
from .reader import Reader
from .writer import Writer

_STRING_VALUE = rb'(%b: ?)"[^"\\]*(?:\\.[^"\\]*)*"'


class Forwarder:
    """Writes only where the upstream did not: keepalives, and an ending after a cut or against the upstream's word."""

    def __init__(self, reader: Reader, writer: Writer, framing: Framing) -> None:
        self._reader = reader
        self._machine = reader.transcript.machine
        self._writer = writer
        self._context = writer.context
        self._framing = framing  # the upstream's
        self._reframes = framing.content_type != self._context.framing.content_type
        self._model_key = dumps(reader.model_key)
        self._ready: list[bytes] = []
        self._first = self.last = b""  # of the frames with an event, from which a writer can take over
        self._own_ending: list[bytes] | None = None  # the upstream's terminal frame and what follows it
        self._is_told = False
        self._whole_reply: bytes | None = None

    @property
    def changes_fragments(self) -> bool:
        """Whether even a frame that holds only a fragment has to be rewritten."""
        return self._context.renamed or self._reframes

    def keep(self, frame: bytes, data: bytes) -> None:
        """Take a frame that the reader has read."""
        reader, ending = self._reader, self._machine.ending
        if self._reframes:
            frame = self._context.framing.frame(data) if data else b""
        if reader.needs_edit or (self._context.renamed and self._model_key in data):
            frame = self._edited(frame, data)
        if reader.is_failing or (ending and ending.error):
            frame = self._context.blank(frame)
        if ending is not None:
            self._own_ending = [frame]
            return
        if data and frame:
            self._first, self.last = self._first or frame, frame
        self._ready.append(frame)

    def keep_fragment(self, frame: bytes) -> None:
        """Take a frame that the fast lane has recognised. It has no other key of the model's name than the true one."""
        if self._reframes:
            frame = self._context.framing.frame(self._framing.decode(frame)[0])
        if self._context.renamed:
            name = escape_separators(dumps(self._context.model))
            frame = re.sub(_STRING_VALUE % self._model_key, lambda found: found[1] + name, frame, count=1)
        self.last = frame
        self._ready.append(frame)

    def keep_trailing(self, frame: bytes, *, terminated: bool) -> None:
        """Take a frame that follows the ending. One that the input broke off in counts only if it is the trailer."""
        ending = self._machine.ending
        if self._own_ending is None or ending is None or self._reframes:
            return
        trailer = self._writer.trailer(ending).partition(b" ")[2].strip()
        if terminated or (trailer and frame.rstrip().endswith(trailer)):
            (self._ready if self._is_told else self._own_ending).append(self._context.blank(frame))

    def keep_whole(self, body: bytes) -> None:
        """Take an unstreamed reply that the reader has read."""
        if self._context.renamed and (reply := loads_object(body)) and self._reader.model_key in reply:
            body = dumps(self._renamed(reply))
        ending = self._machine.ending
        self._whole_reply = self._context.blank(body) if self._reader.is_failing or (ending and ending.error) else body

    def supply_omitted_frame(self) -> None:
        """The reader has accepted a stream that lacks its last frame."""
        self._own_ending = [self._reader.omitted_frame]

    def keepalive(self) -> None:
        if self._first:
            self._take_over()
            self._writer.keepalive()
            self._ready.append(self._writer.take_bytes())
        else:
            self._ready.append(self._writer.early_keepalive())

    def take_bytes(self, ending: Ending | None) -> bytes:
        """All that the client can be sent. `ending` is given once, when the client is to be told of it."""
        if ending is not None:
            self._is_told = True
            self._ready += self._frames_for(ending)
        frames = b"".join(self._ready)
        self._ready.clear()
        return frames

    def take_events(self, ending: Ending | None) -> list[Json]:
        return self._events_in(self.take_bytes(ending))

    def whole_reply(self) -> bytes | None:
        """The upstream's own unstreamed form of the reply, if it gave one and its word stands."""
        if self._machine.overruled:
            return None
        if self._whole_reply is None and self._own_ending is not None and self._reader.ends_with_body:
            return dumps(self._renamed(self._reader.whole_body()))
        return self._whole_reply

    def body(self, ending: Ending) -> Json:
        own = self.whole_reply()
        return loads(own) if own is not None else self._writer.body(ending)

    def _events_in(self, frames: bytes) -> list[Json]:
        framing = self._context.framing
        splitter = framing.splitter(len(frames))
        data = [framing.decode(frame)[0] for frame in [*splitter.split(frames), splitter.rest()] if frame]
        return [event for each in data if (event := loads_object(each.decode(errors="replace")))]

    def _frames_for(self, ending: Ending) -> list[bytes]:
        if self._own_ending is not None and not self._machine.overruled:
            return self._own_ending
        self._own_ending = None
        if self._whole_reply is not None:
            return []
        if self._first:
            self._take_over()
        else:
            self._writer.start()
        return [self._writer.take_bytes(ending)]

    def _take_over(self) -> None:
        first, last = self._events_in(self._first) or [{}], self._events_in(self.last) or [{}]
        self._writer.resume(first[0], last[0])

    def _edited(self, frame: bytes, data: bytes) -> bytes:
        given = loads_object(data) or {}
        event = self._reader.edited(given) if self._reader.needs_edit else given
        self._reader.needs_edit = False
        if event is None:
            return b""
        event = self._renamed(event)
        return frame if event == given else frame.replace(data, escape_separators(dumps(event)))

    def _renamed(self, event: Json) -> Json:
        """The event or reply with the client's name for the model, where the upstream was sent another."""
        key = self._reader.model_key
        if not self._context.renamed:
            return event
        for holder in self._reader.model_holders:
            if isinstance(event.get(holder), dict):
                return event | {holder: event[holder] | {key: self._context.model}}
        return event | {key: self._context.model} if key in event else event
