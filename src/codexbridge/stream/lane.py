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
from .blocks import Block
from .roles import Writer

_decode_string = msgspec.json.Decoder(str).decode
_BACKSLASH = ord("\\")
_STRING = rb'([^"\\\x00-\x1f]*(?:\\.[^"\\\x00-\x1f]*)*)'
# What varies from frame to frame and no reader reads: counters, random filler, and spaces around the last brace.
_NOISE = re.compile(rb'"(?:(?:sequence_number|created)": ?(\d+)|obfuscation": ?"(\w*)")')
_NOISE_PATTERNS = {1: rb"(?:[1-9]\d{0,17}|0)", 2: rb"\w*"}
_SEQUENCE = re.compile(rb'"sequence_number":(\d+)')


class Lane:
    __slots__ = ("_expected", "_fixed", "_head", "_hole", "_match", "_numbered", "_tail", "block", "room", "writer")

    def __init__(self, frame: bytes, start: int, end: int, block: Block, room: int) -> None:
        self.block = block
        self.room = room  # bytes that may pass before the limits must be looked at again
        self._head = self._tail = b""  # of the event, around its string
        self._numbered = False
        self.writer: Writer | None = None
        gaps = [(start, end, _STRING)]
        for noise in _NOISE.finditer(frame):
            if noise.lastindex and (noise.end() < start or end < noise.start()):
                gaps.append((*noise.span(noise.lastindex), _NOISE_PATTERNS[noise.lastindex]))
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
        data: bytes = groups[self._hole]
        if not data or (room := self.room - len(frame)) < 0:
            return None
        spelled = data
        try:
            if _BACKSLASH in data:
                text = _decode_string(b'"%b"' % data)
                data, spelled = text.encode(), escape_separators(dumps(text)[1:-1])
            elif not data.isascii():
                data.decode()
                spelled = escape_separators(data)
        except ValueError:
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
        if span := _only_place_of(text, output):
            self._head, self._tail = output[: span[0]], output[span[1] :]
            self.writer = writer
            if number := _SEQUENCE.search(self._tail):
                before, after = self._tail[: number.start(1)], self._tail[number.end(1) :]
                self._tail, self._numbered = before.replace(b"%", b"%%") + b"%d" + after.replace(b"%", b"%%"), True


def learn(frame: bytes, text: str, block: Block, room: int) -> Lane | None:
    """A lane for frames like `frame`, if it is certain where in it `text` came from."""
    # With no escape and no replaced byte, the string that the reader read stands in the frame letter for letter.
    if _BACKSLASH in frame or "\ufffd" in text or not frame.endswith((b"\n\n", b"\n\r\n")):
        return None
    span = _only_place_of(text, frame)
    return Lane(frame, *span, block, room) if span and frame.rstrip(b" \r\n").endswith(b"}") else None


def _only_place_of(text: str, data: bytes) -> tuple[int, int] | None:
    """Where `text` stands between the quotes of a JSON string."""
    literal = dumps(text)
    start = data.find(literal)
    return (start + 1, start + len(literal) - 1) if start >= 0 and start == data.rfind(literal) else None


@lru_cache(256)
def _matcher(shape: tuple[tuple[int, bytes], ...]) -> tuple[Callable[[bytes], re.Match[bytes] | None], Any, int]:
    """Fixed stretches are matched by length and compared afterwards, so streams with other ids share a pattern."""
    pattern, groups, hole = b"", 0, 0
    for length, gap in shape:
        pattern += b"((?s:.{%d}))%b" % (length, gap) if length else gap
        groups += bool(length)
        if gap == _STRING:
            hole, groups = groups, groups + 1
    return re.compile(pattern).fullmatch, itemgetter(*(group for group in range(groups) if group != hole)), hole
