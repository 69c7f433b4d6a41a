"""The fast lane: most frames of a long reply repeat the one before, but for one string.

A lane is a memory of one frame that the general path found to hold nothing but a fragment. It recognises the same
bytes around another string. It knows no protocol and decides nothing; whatever it does not recognise takes the
general path.
"""

import re

import msgspec

from ..codec import dumps
from .blocks import Block

_decode_string = msgspec.json.Decoder(str).decode
_STRING = rb'("[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*")'
# What varies from frame to frame and no reader reads: counters, random filler, and spaces around the last brace.
_NOISE = re.compile(rb'"(?:sequence_number|created)": ?(\d+)|"obfuscation": ?"(\w*)"|( *\} *)[\r\n]+\Z')
_NOISE_PATTERNS = {1: rb"(?:[1-9]\d{0,17}|0)", 2: rb"\w*", 3: rb" *\} *"}
_SEQUENCE = re.compile(rb'(?<="sequence_number":)\d+')


class Lane:
    __slots__ = ("_expected", "_fixed", "_hole", "_match", "block", "numbered", "room", "template")

    def __init__(self, frame: bytes, start: int, end: int, block: Block, room: int) -> None:
        self.block = block
        self.room = room  # bytes that may pass before the limits must be looked at again
        self.template: bytes | None = None
        self.numbered = False
        # Fixed stretches are matched by length and compared afterwards. That keeps ids out of the pattern, so that
        # `re` compiles one per shape of frame and not one per stream.
        noise = [(*m.span(m.lastindex), _NOISE_PATTERNS[m.lastindex]) for m in _NOISE.finditer(frame) if m.lastindex]
        gaps = sorted([(start, end, _STRING), *(gap for gap in noise if gap[1] <= start or end <= gap[0])])
        pattern, expected, position = b"", [], 0
        for gap_start, gap_end, gap_pattern in [*gaps, (len(frame), len(frame), b"")]:
            pattern += b"((?s:.{%d}))%b" % (gap_start - position, gap_pattern)
            expected.append(frame[position:gap_start])
            position = gap_end
            if gap_pattern is _STRING:
                self._hole = len(expected) + 1
        self._match = re.compile(pattern).fullmatch
        self._fixed = tuple(group for group in range(1, len(expected) + 2) if group != self._hole)
        self._expected = tuple(expected)

    def read(self, frame: bytes) -> str | None:
        """The fragment in `frame`, if that is all in which it differs from the one remembered."""
        match = self._match(frame)
        if match is None or match.group(*self._fixed) != self._expected or len(frame) > self.room:
            return None
        try:
            text = _decode_string(match[self._hole])
        except ValueError:
            return None
        if text:
            self.room -= len(frame)
        return text

    def remember_output(self, output: bytes, text: str) -> None:
        """Make a template of the one event that the remembered frame became."""
        if span := _only_place_of(text, output):
            escaped = output[: span[0]].replace(b"%", b"%%"), output[span[1] :].replace(b"%", b"%%")
            tail, numbers = _SEQUENCE.subn(b"%d", escaped[1])
            if numbers <= 1 and not _SEQUENCE.search(escaped[0]):
                self.template, self.numbered = escaped[0] + b"%b" + tail, bool(numbers)


def learn(frame: bytes, text: str, block: Block, room: int) -> Lane | None:
    """A lane for frames like `frame`, if it is certain where in it `text` came from."""
    # With no escape and no replaced byte, the string that the reader read stands in the frame letter for letter.
    if b"\\" in frame or "\ufffd" in text or not frame.endswith((b"\n\n", b"\n\r\n")):
        return None
    span = _only_place_of(text, frame)
    return span and Lane(frame, *span, block, room)


def _only_place_of(text: str, data: bytes) -> tuple[int, int] | None:
    literal = dumps(text)
    start = data.find(literal)
    return (start, start + len(literal)) if start >= 0 and start == data.rfind(literal) else None
