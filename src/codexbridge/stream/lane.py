"""The fast lane: most frames of a long reply repeat the one before, but for one string.

A lane is a memory of one frame that the general path found to hold nothing but a fragment, and of the event that it
became. It recognises the same bytes around another string. It knows no protocol and decides nothing; whatever it
does not recognise takes the general path.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec

from ..codec import dumps
from ..sse import escape_separators
from .blocks import Block, CallBlock
from .roles import Writer

_decode_string = msgspec.json.Decoder(str).decode
_RUN_BEFORE_LANE = 3  # learning costs about as much as this many frames save
_WORTHWHILE_BYTES = 256
_BACKSLASH = ord("\\")
_STRING = rb'(?!")(?P<text>[^"\\\x00-\x1f]*(?:\\.[^"\\\x00-\x1f]*)*)'
_ARGUMENTS = rb"(?!\{|\\u007[bB])" + _STRING  # a brace may begin them anew
_SAME_STRING = rb"(?P=text)"
_NUMBER = re.compile(rb" ?(\d+)").match, rb"(?:[1-9]\d{0,17}|0)"
_WORD = re.compile(rb' ?"([\w-]*)"').match, rb"[\w-]*"
# What varies from frame to frame and no reader reads. Spaces around the last brace vary too.
_NOISE = (
    (b'"sequence_number":', *_NUMBER),
    (b'"created":', *_NUMBER),
    (b'"obfuscation":', *_WORD),
    (b'data: {"id":', *_WORD),
)
_SEQUENCE = re.compile(rb'"sequence_number":(\d+)')


class Scout:
    """Tells when a lane is worth learning."""

    __slots__ = ("_before", "_patience", "run")

    def __init__(self) -> None:
        self.run = 0  # of frames that each held only a fragment
        self._patience = _RUN_BEFORE_LANE
        self._before = b""

    def see(self, frame: bytes) -> bytes | None:
        """Count a frame that held only a fragment. When it is time to learn from it, returns the one before."""
        before, self._before = self._before, frame
        self.run += 1
        if self.run < self._patience:
            return None
        self.run, self._before = 0, b""
        return before

    def leave(self, lane: "Lane") -> int:
        """Returns how many bytes the lane carried. Where frames keep changing shape, try less and less often."""
        carried = lane.first_room - lane.room
        self._patience = _RUN_BEFORE_LANE if carried > _WORTHWHILE_BYTES else 2 * self._patience
        return carried


class Lane:
    __slots__ = (
        "_expected",
        "_fixed",
        "_head",
        "_hole",
        "_match",
        "_numbered",
        "_tail",
        "block",
        "first_room",
        "room",
        "writer",
    )

    def __init__(self, frame: bytes, before: bytes, places: list[int], length: int, block: Block, room: int) -> None:
        self.block = block
        self.room = self.first_room = room  # bytes that may pass before the limits must be looked at again
        self._head = self._tail = b""  # of the event, around its string
        self._numbered = False
        self.writer: Writer | None = None
        string = _ARGUMENTS if type(block) is CallBlock else _STRING
        gaps = [(start, start + length, _SAME_STRING if start != places[0] else string) for start in places]
        is_steady = before.startswith(frame[: places[0]]) and before.endswith(frame[places[0] + length :])
        for key, value, pattern in () if is_steady else _NOISE:
            noise = value(frame, at + len(key)) if (at := frame.find(key)) >= 0 else None
            if noise and frame[at : noise.end() + 1] not in before and noise.start(1) not in places:
                gaps.append((*noise.span(1), pattern))
        gaps.sort()
        bare = frame.rstrip(b"\r\n")
        gaps.append((len(bare.rstrip(b" ")[:-1].rstrip(b" ")), 0, rb" *\} *" + frame[len(bare) :]))
        shape, expected, position = [], [], 0
        for gap_start, gap_end, pattern in gaps:
            shape.append((gap_start - position, pattern))
            if gap_start > position:
                expected.append(frame[position:gap_start])
            position = gap_end
        self._match, self._fixed, self._hole = _matcher(tuple(shape))
        self._expected = tuple(expected)

    def read(self, frame: bytes) -> bytes | None:
        """None unless `frame` differs from the remembered one in its fragment alone.

        Otherwise the fragment as UTF-8 or, once a `writer` is set, the client's event, with the fragment recorded.
        """
        recognise, fixed = self._match, self._fixed  # CPython calls a local faster than an attribute
        match = recognise(frame)
        if match is None or fixed(groups := match.groups()) != self._expected:
            return None
        data: bytes
        data = spelled = groups[self._hole]
        if _BACKSLASH in data or not data.isascii():
            try:
                text = _decode_string(b'"%b"' % data)
            except ValueError:
                return None
            data = text.encode()
            spelled = escape_separators(dumps(text)[1:-1] if _BACKSLASH in spelled else spelled)
        if (room := self.room - len(frame)) < 0:
            return None
        self.room = room
        if (writer := self.writer) is None:
            return data
        self.block.content += data
        if not self._numbered:
            return self._head + spelled + self._tail
        writer.sequence = (number := writer.sequence) + 1
        return self._head + spelled + self._tail % number

    def remember_output(self, output: bytes, text: str, writer: Writer) -> None:
        """Make a template of the one event that the remembered frame became."""
        if type(self.block) is CallBlock and self.block.input:  # its events hold the input, not the fragments
            return
        literal = dumps(text)
        if len(places := _places_of(literal, output)) == 1:
            self._head, self._tail = output[: places[0]], output[places[0] + len(literal) - 2 :]
            self.writer = writer
            if number := _SEQUENCE.search(self._tail):
                before, after = self._tail[: number.start(1)], self._tail[number.end(1) :]
                self._tail, self._numbered = before.replace(b"%", b"%%") + b"%d" + after.replace(b"%", b"%%"), True


def learn(frame: bytes, before: bytes, text: str, copies: int, block: Block, room: int) -> Lane | None:
    """A lane for frames like `frame`, if it is certain where in it the reader found its `copies` of `text`.

    Noise that was the same in the frame `before` is taken as fixed, which is quicker to compare.
    """
    # With no escape and no replaced byte, the string that the reader read stands in the frame letter for letter.
    if _BACKSLASH in frame or "\ufffd" in text or not frame.endswith((b"\n\n", b"\n\r\n")):
        return None
    places = _places_of(literal := dumps(text), frame)
    if len(places) != copies or not frame.rstrip(b" \r\n").endswith(b"}"):
        return None
    return Lane(frame, before, places, len(literal) - 2, block, room)


def _places_of(literal: bytes, data: bytes) -> list[int]:
    """Where a JSON string's content begins, at each of its occurrences."""
    places, at = [], 0
    while at := data.find(literal, at) + 1:
        places.append(at)
    return places


@lru_cache(256)
def _matcher(shape: tuple[tuple[int, bytes], ...]) -> tuple[Callable[[bytes], re.Match[bytes] | None], Any, int]:
    """Fixed stretches are matched by length and compared afterwards, so streams with other ids share a pattern."""
    pattern, groups, hole = b"", 0, 0
    for length, gap in shape:
        pattern += b"((?s:.{%d}))%b" % (length, gap) if length else gap
        groups += bool(length)
        if gap.endswith(_STRING):
            hole, groups = groups, groups + 1
    return re.compile(pattern).fullmatch, itemgetter(*(group for group in range(groups) if group != hole)), hole
