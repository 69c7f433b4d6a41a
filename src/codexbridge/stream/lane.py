"""The fast lane: most frames of a long reply repeat the one before, but for one string.

A lane remembers one frame that the reader found to hold nothing but a fragment. It recognises the same bytes around
another string, which saves parsing and reading that frame. Where the filters need not see the fragment either, it
splices the fragment into the event that the last one became, which saves all the rest. It knows no protocol and
decides nothing: whatever it does not recognise takes the general path.
"""

import re
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec

from ..support.codec import dumps_strictly, escape_separators
from .blocks import Block, CallBlock
from .moves import Moves, Passage
from .reader import Reader
from .writer import Writer

_decode_string = msgspec.json.Decoder(str).decode
_WORTHWHILE_BYTES = 256
_MOST_UNSETTLED = 200  # fragments; in a list, each takes ten times its size
_LONGEST_FRAME = 8192  # to learn from, since a longer one gains little
_BACKSLASH, _QUOTE = b'\\"'
# The number of escapes is bounded, because matching takes memory for each.
_STRING = rb'(?P<text>"[^"\\]*+(?:\\.[^"\\]*+){0,2048}+")'
_SAME_STRING = rb"(?P=text)"
_CLOSING = rb" *+\} *+"  # some providers pad a frame with spaces around its last brace
_ANY_FRAGMENT = re.compile(b"")
_VOLATILE_VALUE = re.compile(rb' ?(?:(?P<number>\d+)|"(?P<word>[\w-]*)")').match
_ANY_VALUE = {"number": rb"(?!0\d)\d{1,18}+", "word": rb"[\w-]*+"}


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
        "_barred",
        "_carried",
        "_escape_trigger",
        "_expected",
        "_fixed",
        "_head",
        "_hole",
        "_numbering",
        "_pattern",
        "_records",
        "_size",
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

    def __init__(self, fixed: list[bytes], gaps: list[bytes], block: Block, watcher: Moves, room: int) -> None:
        """A frame is the `fixed` stretches, each followed by what matches its pattern in `gaps`, if it has one."""
        self._expected = tuple(fixed)
        if len(gaps) == 1:  # only the fragment varies, which is quicker to find
            self._fixed, self._size = None, len(fixed[0]) + len(fixed[1])
        else:
            self._pattern, self._fixed, self._hole = _matcher(tuple(map(len, fixed)), tuple(gaps))
        # Some providers send a call's arguments again from the start, so the reader must see each that opens so.
        self._barred = "{" if type(block) is CallBlock else ""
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
        size, fixed = len(frame), self._fixed
        if size > self.room:
            return None
        if fixed is None:
            head, tail = self._expected
            literal = frame.removeprefix(head).removesuffix(tail)
            if size - len(literal) != self._size:
                return None
        elif (match := self._pattern.fullmatch(frame)) and fixed(groups := match.groups()) == self._expected:
            literal = groups[self._hole]
        else:
            return None
        try:
            text = _decode_string(literal)
        except ValueError:
            return None
        if not text or text[0] == self._barred:
            return None
        trigger = self._trigger
        if len(literal) - 2 != len(text):  # it has an escape, or a character that is not ASCII
            if not literal[0] == literal[-1] == _QUOTE:
                return None
            literal, trigger = dumps_strictly(text), self._escape_trigger
            if not text.isascii():
                literal = escape_separators(literal)
        self.room -= size
        self.last_frame = frame
        if trigger is not None and trigger.search(text.encode()):
            return text
        carried = self._carried
        carried.append(text)
        if len(carried) > _MOST_UNSETTLED:
            self.settle()
        if (writer := self._numbering) is not None:
            writer.sequence = (number := writer.sequence) + 1
            return self._head + literal + self._tail % number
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
    """A lane for frames like `frame`, if it is certain where in it the reader found `text`.

    What was the same in the frame `before` is taken as fixed, which is quicker to compare.
    """
    block = reader.transcript.extended
    # With no escape and no replaced byte, the string that the reader read stands in the frame letter for letter.
    if block is None or len(frame) > _LONGEST_FRAME or _BACKSLASH in frame or "\ufffd" in text:
        return None
    literal = dumps_strictly(text)
    fixed = frame.split(literal)
    # Splitting from the other end gives other stretches if two places share a quotation mark.
    if len(fixed) != reader.copies + 1 or fixed != frame.rsplit(literal):
        return None
    is_alike = before.startswith(fixed[0]) and before.endswith(fixed[-1])
    if is_alike and len(fixed) == 2:
        return Lane(fixed, [_STRING], block, reader.transcript.next, room)
    end, brace, padding = fixed[-1].rpartition(b"}")
    if not brace or padding.strip(b" \r\n"):
        return None
    fixed[-1] = end.rstrip(b" ")
    gaps = [_STRING, *[_SAME_STRING] * (reader.copies - 1), _CLOSING + padding.lstrip(b" ")]
    if not is_alike:
        for key in reader.volatile_keys:
            if frame.find(key) >= 0:
                _open_volatile_gap(fixed, gaps, key, before)
    return Lane(fixed, gaps, block, reader.transcript.next, room)


def _open_volatile_gap(fixed: list[bytes], gaps: list[bytes], key: bytes, before: bytes) -> None:
    """Cut the value after `key` out of its stretch, if it is not the one that the frame `before` had."""
    for number, stretch in enumerate(fixed):
        if (at := stretch.find(key)) >= 0:
            value = _VOLATILE_VALUE(stretch, at + len(key))
            if value and value.lastgroup and before.find(stretch[at : value.end() + 1]) < 0:
                start, end = value.span(value.lastgroup)
                fixed[number : number + 1] = stretch[:start], stretch[end:]
                gaps.insert(number, _ANY_VALUE[value.lastgroup])
            return


@lru_cache(256)
def _triggers(always: tuple[bytes, ...], if_escaped: tuple[bytes, ...]) -> tuple[re.Pattern[bytes] | None, ...]:
    """One pattern for fragments that JSON spells plainly, and one for the others."""
    return tuple(re.compile(b"|".join(each)) if each else None for each in (always, always + if_escaped))


@lru_cache(256)
def _matcher(lengths: tuple[int, ...], gaps: tuple[bytes, ...]) -> tuple[re.Pattern[bytes], Any, int]:
    """Fixed stretches are matched by length and compared afterwards, so streams with other ids share a pattern."""
    pattern = re.compile(b"".join([b"((?s:.{%d}))%b" % pair for pair in zip(lengths, gaps, strict=True)]))
    hole = pattern.groupindex["text"] - 1
    return pattern, itemgetter(*(group for group in range(pattern.groups) if group != hole)), hole
