"""Finds the calls with which a text ends, while it streams."""

import re
from functools import cache

from msgspec import Struct

from ..quoting import Quoting
from .bodies import WrittenCall
from .cursor import Cursor, UndecidedError, or_cut_short
from .dialects import (
    AFTER_ANGLE,
    AFTER_BRACKET,
    DIALECTS,
    HARMONY_STEM,
    LEADING_STEMS,
    SECTION_CLOSING,
    SECTION_OPENING,
)

_ALWAYS_REREAD = 256  # characters; longer held text is read again only once it has grown by an eighth


class Stems(Struct, frozen=True):
    """Each also matches a stem that the end of the text cuts short."""

    anywhere: re.Pattern[str]
    leading: re.Pattern[str]
    trigger: bytes


@cache
def stems_for(*, harmony: bool) -> Stems:
    anywhere = rf"<(?:{or_cut_short(AFTER_ANGLE)})|\[{or_cut_short(AFTER_BRACKET)}"
    if harmony:
        anywhere += rf"|{HARMONY_STEM}|\b(?=[ac]){or_cut_short(HARMONY_STEM)}"
    return Stems(
        re.compile(anywhere), re.compile(rf"\s*(?=\S)(?=(?:{or_cut_short(LEADING_STEMS)}))"), anywhere.encode()
    )


class Scanner:
    """Passes text on at once, but for unquoted markup that may yet turn out to be the calls that end it."""

    __slots__ = ("_reread_at", "_stems", "held", "may_lead", "quoting")

    def __init__(self, stems: Stems, *, may_lead: bool) -> None:
        self.held = bytearray()
        self.quoting = Quoting()
        self.may_lead = may_lead  # a call with no marker of its own can still come
        self._stems = stems
        self._reread_at = 0

    def feed(self, text: str) -> str:
        """Returns what is now known to be plain text."""
        if not self.held:
            return self._scan(text)
        self.held += text.encode()
        return self.settle() if len(self.held) >= self._reread_at else ""

    def settle(self) -> str:
        """Read the held text now. Returns the part of it that is plain text."""
        text = self.held.decode()
        self.held.clear()
        return self._scan(text)

    def calls(self) -> list[WrittenCall]:
        """The calls that the settled text spells if it ends here, or none unless it is all whole calls."""
        try:
            return _read_section(Cursor(self.held.decode(), 0, is_final=True))
        except UndecidedError:
            return []

    def give_up(self) -> str:
        """Returns the held text, which is to count as plain."""
        text = self.held.decode()
        self.held.clear()
        self._note(text)
        return text

    def _scan(self, text: str) -> str:
        noted = at = 0
        while (start := self._next_stem(text, at)) is not None:
            self._note(text[noted:start])
            noted, cursor = start, Cursor(text, start, is_final=False)
            try:
                if not self.quoting.is_quoted():
                    _read_section(cursor)
            except UndecidedError:
                self.held += text[start:].encode()
                size = len(self.held)
                self._reread_at = size + size // 8 if size > _ALWAYS_REREAD else 0
                return text[:start]
            at = max(start + 1, cursor.at)
        self._note(text[noted:])
        return text

    def _next_stem(self, text: str, at: int) -> int | None:
        if self.may_lead and at == 0 and (blanks := self._stems.leading.match(text)):
            return blanks.end()
        stem = self._stems.anywhere.search(text, at)
        return stem.start() if stem else None

    def _note(self, text: str) -> None:
        self.quoting.unread += text.encode()
        self.may_lead = self.may_lead and not text.strip()


def _read_section(cursor: Cursor) -> list[WrittenCall]:
    """The calls from here to the end of the text. Where prose follows there are none, and the cursor is left at it."""
    calls: list[WrittenCall] = []
    is_open = False
    while True:
        if found := _read_call(cursor):
            calls += found
        elif cursor.take(SECTION_OPENING):
            is_open = True
        elif calls and cursor.take(SECTION_CLOSING):
            is_open = False
        else:
            return calls if cursor.at == len(cursor.text) and not is_open else []


def _read_call(cursor: Cursor) -> list[WrittenCall]:
    """A broken call stays undecided for good, since the calls after it must not run without it."""
    for dialect in DIALECTS:
        if head := cursor.take(dialect.head):
            calls = dialect.body(cursor, head.groupdict().get("name", ""))
            if not cursor.take(dialect.tail):
                raise UndecidedError
            return calls
    return []
