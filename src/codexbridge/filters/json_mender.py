"""Mends a call's JSON arguments while they stream, where they have exactly one reading."""

import re
from typing import Literal

from ..support.codec import dumps_text, loads
from .shapes import ANYTHING, Shape

_TOKEN = re.compile(r'[ \t\r\n]+|[^ \t\r\n,:\[\]{}"]+|.', re.DOTALL)
_PLAIN_KEY = re.compile(r' ?"([^"\\\x00-\x1f]*)": ?')  # the usual case, which is quicker in one step
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\[^\x00-\x1f])*+')
_CONTROL = re.compile(r"[\x00-\x1f]")
_KINDS = {dict: "object", list: "array", bool: "boolean", int: "integer", float: "number"}
_MOST_ENCODINGS = 3
ENDS_PLAIN_STRING = rb'\A(?:[^"\\\x00-\x1f]++|\\[^\x00-\x1f])*+[\x00-\xff]'
"""Matches a fragment that ends a string, holds a raw control character, or stops in an escape."""

Place = Literal["value", "key", "colon", "after value", "scalar", "string", "key string", "broken"]


class JsonMender:
    """Gives back valid JSON of the right types unchanged. After a fault that it cannot mend, it changes nothing more.

    What waits is a comma, the fraction of an integer, and a string or a bare word where the schema allows none.
    """

    __slots__ = (
        "_containers",
        "_encodings",
        "_held",
        "_holds_string",
        "_is_escaped",
        "_is_integer",
        "_key",
        "_place",
        "_shape",
        "mends",
    )

    def __init__(self, shape: Shape = ANYTHING, encodings: int = 0) -> None:
        self.mends: list[str] = []  # what was done, in words
        self._shape = shape  # of the value which is being read or is due
        self._encodings = encodings  # how many strings this JSON is inside
        self._place: Place = "value"
        self._containers: list[tuple[str, Shape]] = []  # the closing bracket and the shape of each that is open
        self._held: list[str] = []
        self._key: list[str] = []
        self._is_integer = False  # the schema wants an integer, and the scalar that is being read is one so far
        self._holds_string = False
        self._is_escaped = False  # the last fragment ended in a backslash

    @property
    def is_broken(self) -> bool:
        return self._place == "broken"

    @property
    def is_whole(self) -> bool:
        return self._place == "after value" and not self._containers

    @property
    def is_in_plain_string(self) -> bool:
        """Whether a fragment that `ENDS_PLAIN_STRING` does not match would change nothing."""
        return self._place == "string" and not self._holds_string and not self._is_escaped

    @property
    def takes_object(self) -> bool:
        """Whether the schema lets the value that is due be an object."""
        return not self._shape.kinds or "object" in self._shape.kinds

    def feed(self, text: str) -> str:
        """The mended text that this fragment settles."""
        if self.is_in_plain_string and '"' not in text and "\\" not in text and text.isprintable():
            return text
        out: list[str] = []
        at = 0
        while at < len(text) and self._place != "broken":
            if self._place in ("string", "key string"):
                at = self._read_string(text, at, out)
            elif self._place == "key" and (key := _PLAIN_KEY.match(text, at)):
                at = key.end()
                out.append(self._take_held() + key[0])
                self._place, self._shape = "value", self._containers[-1][1].member(key[1])
            else:
                token = _TOKEN.match(text, at)[0]  # type: ignore[index]
                at += len(token)
                out.append(self._read_token(token))
        return "".join(out) + text[at:]

    def close(self) -> str:
        """What was still held."""
        return self._end_scalar() if self._place == "scalar" and not self._containers else self._take_held()

    def _read_token(self, token: str) -> str:
        is_blank, is_word = token[0] in " \t\r\n", token[0] not in ' \t\r\n,:[]{}"'
        if is_word and self._place == "scalar":
            return self._read_scalar(token)
        before = self._end_scalar() if self._place == "scalar" else ""
        if is_blank and self._held:
            self._held.append(token)
            return ""
        if is_blank:
            return before + token
        closer = self._containers[-1][0] if self._containers else ""
        if token == closer and (self._place == "after value" or self._place == _first_place(closer)):
            return before + self._close_container() + token
        if token == "," and self._place == "after value" and closer:
            self._held.append(token)
            self._expect_member()
            return before
        if token == ":" and self._place == "colon":
            self._place = "value"
            return token
        if token == '"' and self._place == "key":
            self._place = "key string"
            return self._take_held() + token
        if self._place == "value" and (is_word or token in '"[{'):
            return self._take_held() + self._begin_value(token)
        self._place = "broken"
        return before + self._take_held() + token

    def _begin_value(self, token: str) -> str:
        if token in ("{", "["):
            self._containers.append(("}" if token == "{" else "]", self._shape))
            self._expect_member()
            return token
        kinds = self._shape.kinds
        if token != '"':
            self._place = "scalar"
            self._is_integer = "integer" in kinds and "number" not in kinds and token[0] != "."
            return self._read_scalar(token)
        self._place, self._holds_string = "string", bool(kinds) and "string" not in kinds
        if self._holds_string:
            self._held.append(token)
        return "" if self._holds_string else token

    def _expect_member(self) -> None:
        closer, shape = self._containers[-1]
        self._place = _first_place(closer)
        if closer == "]":
            self._shape = shape.member(None)

    def _close_container(self) -> str:
        self._containers.pop()
        self._place = "after value"
        if self._held:
            self._note("a trailing comma was removed")
        return self._take_held()[1:]

    def _read_scalar(self, piece: str) -> str:
        if self._held or not (self._containers or self._encodings):  # the second is in place of all the arguments
            self._held.append(piece)
            return ""
        digits, point, fraction = piece.partition(".")
        self._is_integer = self._is_integer and not digits.strip("-0123456789")
        if not (point and self._is_integer):
            return piece
        self._held.append(point + fraction)
        return digits

    def _end_scalar(self) -> str:
        held, self._place = self._take_held(), "after value"
        if held == "null":
            self._note("null became no arguments")
            return "{}"
        if self._is_integer and re.fullmatch(r"\.0+", held):
            self._note("a whole number lost its point")
            return ""
        return held

    def _read_string(self, text: str, start: int, out: list[str]) -> int:
        """Read as far as the string goes in this fragment, and return where that is."""
        if self._is_escaped and text[start] < " ":
            return self._break_in_string(start, out)
        end = _STRING_BODY.match(text, start + self._is_escaped).end()  # type: ignore[union-attr]
        is_closed = text[end : end + 1] == '"'
        self._is_escaped = not is_closed and end == len(text) - 1
        end += is_closed or self._is_escaped
        piece = text[start:end]
        if not piece.isprintable() and _CONTROL.search(piece):
            piece = _CONTROL.sub(_escaped, piece)
            self._note("a raw control character was escaped")
        (self._held if self._holds_string else out).append(piece)
        if self._place == "key string":
            self._key.append(piece)
        if is_closed:
            out.append(self._end_string())
        elif end < len(text):
            return self._break_in_string(end, out)
        return end

    def _break_in_string(self, at: int, out: list[str]) -> int:
        """A backslash before a raw control character may be a backslash or an escape, so it has two readings."""
        self._place = "broken"
        out.append(self._take_held())
        return at

    def _end_string(self) -> str:
        if self._place == "key string":
            key, self._key = "".join(self._key)[:-1], []
            self._place = "colon"
            self._shape = self._containers[-1][1].member(_decoded(f'"{key}"') if "\\" in key else key)
            return ""
        self._place, was_held, self._holds_string = "after value", self._holds_string, False
        return self._unquoted(self._take_held()) if was_held else ""

    def _unquoted(self, literal: str) -> str:
        """The JSON inside a string, if that has a type that the schema allows. Otherwise the string itself."""
        if self._encodings >= _MOST_ENCODINGS:
            return literal
        inner = JsonMender(self._shape, self._encodings + 1)
        text = inner.feed(_decoded(literal)) + inner.close()
        try:
            kind = _KINDS.get(type(loads(text)))
        except ValueError:
            return literal
        if kind not in self._shape.kinds and not (kind == "integer" and "number" in self._shape.kinds):
            return literal
        for mend in (*inner.mends, "JSON that came as a string was unquoted"):
            self._note(mend)
        return text.strip()

    def _take_held(self) -> str:
        if not self._held:
            return ""
        held, self._held = "".join(self._held), []
        return held

    def _note(self, mend: str) -> None:
        if mend not in self.mends:
            self.mends.append(mend)


def _first_place(closer: str) -> Place:
    return "key" if closer == "}" else "value"


def _escaped(control: re.Match[str]) -> str:
    return dumps_text(control[0])[1:-1]


def _decoded(literal: str) -> str:
    try:
        return str(loads(literal))
    except ValueError:
        return ""
