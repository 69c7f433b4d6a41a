"""The fast lane: most frames of a long reply repeat the one before, but for one string.

A lane remembers one frame that the reader found to hold nothing but a fragment. It recognises the same bytes around
another string, which saves parsing and reading that frame. Where the filters need not see the fragment either, it
splices the fragment into the event that the last one became, which saves all the rest. It knows no protocol and
decides nothing: whatever it does not recognise takes the general path.
"""

import re
from functools import lru_cache

import msgspec

from ..support.codec import dumps_strictly, escape_separators
from .blocks import Block, CallBlock
from .frame_shapes import FrameShape, shape_of
from .moves import Moves, Passage
from .reader import Reader
from .writer import Writer

_decode_string = msgspec.json.Decoder(str).decode
_WORTHWHILE_BYTES = 256
_MOST_UNSETTLED = 64  # fragments; in a list, each takes ten times its size
_BACKSLASH, _QUOTE = b'\\"'
_ANY_FRAGMENT = re.compile(b"")


class Scout:
    """Tells when a lane is worth learning."""

    __slots__ = ("_before", "_patience", "_usual_patience", "run")

    def __init__(self, patience: int) -> None:
        self.run = 0  # of frames that each held only a fragment
        self._patience = self._usual_patience = patience
        self._before = b""

    def see(self, frame: bytes) -> bytes | None:
        """Count a frame that held only a fragment. When it is time to learn from it, returns the one before."""
        before, self._before = self._before, frame
        self.run += 1
        return before if self.run >= self._patience else None

    def leave(self, lane: "Lane") -> int:
        """Returns how many bytes the lane carried. Where frames keep changing shape, try less and less often."""
        carried = lane.first_room - lane.room
        if carried > _WORTHWHILE_BYTES:  # the next frame may differ only in a time or a count
            self._patience = self._usual_patience
            self.run, self._before = self._patience - 1, lane.last_frame
        else:
            self._patience, self.run = 2 * self._patience, 0
        return carried


class Lane:
    """Until it is given a template or told to forward, it only recognises fragments."""

    __slots__ = (
        "_carried",
        "_escape_trigger",
        "_head",
        "_is_call",
        "_numbering",
        "_records",
        "_shape",
        "_tail",
        "_trigger",
        "block",
        "first_room",
        "forwards",
        "last_frame",
        "room",
        "target",
        "watcher",
    )

    def __init__(self, shape: FrameShape, block: Block, watcher: Moves, room: int) -> None:
        self._shape = shape
        # Some providers send a call's arguments again from the start, so the reader must see each opening brace.
        self._is_call = type(block) is CallBlock
        self.block = block  # the one to which the reader would add the fragments
        self.watcher = watcher  # it takes those that the lane cannot carry
        self.target: Block | None = None  # the one that they reach after the filters, for which the template holds
        self.room = self.first_room = room  # bytes that may pass before the limits must be looked at again
        self.forwards = False  # the client gets the frame itself
        self.last_frame = b""  # the last that it recognised
        self._trigger: re.Pattern[bytes] | None = _ANY_FRAGMENT
        self._escape_trigger: re.Pattern[bytes] | None = _ANY_FRAGMENT
        self._carried: list[str] = []
        self._records: tuple[bytearray, ...] = ()
        self._head = self._tail = b""  # of the event, around its string
        self._numbering: Writer | None = None

    def read(self, frame: bytes) -> bytes | str | None:
        """The client's bytes for `frame`; or its fragment, if that must go through the filters; or None if unknown."""
        literal, room = self._shape.literal_in(frame), self.room - len(frame)
        if literal is None or room < 0:
            return None
        try:
            text = _decode_string(literal)
        except ValueError:
            return None
        if not text or (self._is_call and text[0] == "{"):
            return None
        trigger = self._trigger
        if len(literal) - 2 != len(text):  # it has an escape, or a character that is not ASCII
            if not literal[0] == literal[-1] == _QUOTE:
                return None
            if _BACKSLASH in literal:
                literal, trigger = dumps_strictly(text), self._escape_trigger
            if not text.isascii():
                literal = escape_separators(literal)
        self.room, self.last_frame = room, frame
        if trigger is not None and trigger.search(text.encode()):
            return text
        carried = self._carried
        carried.append(text)
        if len(carried) > _MOST_UNSETTLED:
            self.settle()
        if (writer := self._numbering) is not None:
            writer.sequence = (number := writer.sequence) + 1
            return b"".join((self._head, literal, self._tail % number))
        return frame if self.forwards else b"".join((self._head, literal, self._tail))

    def settle(self) -> None:
        """Add what was carried to its blocks. This must come before anything else looks at them."""
        if self._carried and self.target is not None:
            data = "".join(self._carried).encode()
            for record in self.block.said, self.target.content, *self._records:
                record += data
            self._carried.clear()

    def follow(self, passage: Passage | None) -> None:
        """Carry what the filters now allow, as long as it goes where the template says."""
        if passage is None or passage.block is not self.target:
            self._trigger = self._escape_trigger = _ANY_FRAGMENT
        else:
            self._records = passage.records
            self._trigger, self._escape_trigger = _triggers(passage.triggers, passage.escape_triggers)

    def remember_event(self, event: bytes, text: str, target: Block, writer: Writer) -> None:
        """Make a template of the one event that the fragment `text` became."""
        literal = dumps_strictly(text)
        at = event.find(literal)
        if at < 0 or event.rfind(literal) != at:
            return
        head, tail = event[:at], event[at + len(literal) :]
        if writer.sequence_key is not None:
            key = b'"%b":' % writer.sequence_key.encode()
            before, found, after = tail.replace(b"%", b"%%").partition(b"%b%d" % (key, writer.sequence - 1))
            if not found:
                return
            tail, self._numbering = before + key + b"%d" + after, writer
        self._head, self._tail, self.target = head, tail, target


def learn(frame: bytes, before: bytes, text: str, reader: Reader, room: int) -> Lane | None:
    """A lane for frames like `frame`, in which the reader has just found `text`."""
    transcript, shape = reader.transcript, shape_of(frame, before, text, reader)
    if shape is None or transcript.extended is None:
        return None
    return Lane(shape, transcript.extended, transcript.next, room)


@lru_cache(256)
def _triggers(always: tuple[bytes, ...], if_escaped: tuple[bytes, ...]) -> tuple[re.Pattern[bytes] | None, ...]:
    """One pattern for fragments that JSON spells plainly, and one for the others."""
    return tuple(re.compile(b"|".join(each)) if each else None for each in (always, always + if_escaped))
