"""A text filter that replaces a pattern, even where it is split among fragments."""

import re
from collections.abc import Callable
from copy import copy

from ..errors import BridgeError
from ..support.partial_pattern import PartialPattern

_SHORT_MATCH = 256  # characters that are cheap to look at again after every fragment


class PatternFilter:
    """Replaces each match of `pattern`, as `re.sub` would with `replacement`. Pass it as a `text_filter`.

    Text is kept back only while it may yet turn out to be part of a match, however long that is.

    `replace` does the same to a whole text, which suits `request.map_text`.
    """

    def __init__(
        self, pattern: str | re.Pattern[str], replacement: str | Callable[[re.Match[str]], str] = "[redacted]"
    ) -> None:
        self._pattern = re.compile(pattern)
        self._partial = PartialPattern(self._pattern)
        if self._partial.shortest == 0:
            message = "pattern: it must match at least one character. Use + in place of *."
            raise BridgeError(message, code="bridge.hook.invalid", path="pattern")
        self._replacement = replacement
        self._restart()

    def __call__(self) -> "PatternFilter":
        """A new filter with the same settings, for one block."""
        fresh = copy(self)
        fresh._restart()
        return fresh

    def replace(self, text: str) -> str:
        """`text` with every match replaced."""
        return self._pattern.sub(self._replacement, text)

    def feed(self, text: str) -> str:
        """Take a fragment, and return the text that can no longer be part of a match."""
        self._fragments.append(text)
        self._wait -= len(text)
        return "" if self._wait > 0 else self._settle(is_whole=False)

    def close(self) -> str:
        """Return the rest."""
        return self._settle(is_whole=True)

    def _restart(self) -> None:
        self._fragments: list[str] = []
        self._start = 0  # what is before this has been returned, and is kept only for `\b` and look-behinds to see
        self._wait = 0  # the characters that must come before the next look

    def _settle(self, *, is_whole: bool) -> str:
        text, position, pieces = "".join(self._fragments), self._start, []
        end = len(text) if is_whole else self._partial.undecided_from(text, position)
        for match in self._pattern.finditer(text, position) if position < end else ():
            if match.start() >= end:
                break
            replacement = self._replacement
            pieces.append(text[position : match.start()])
            pieces.append(replacement(match) if callable(replacement) else match.expand(replacement))
            position = match.end()
        forgotten, kept = max(0, end - self._partial.looks_back), len(text) - end
        self._fragments, self._start = [text[forgotten:]], end - forgotten
        self._wait = kept // 4 if kept > _SHORT_MATCH else 0  # or a long match would take quadratic time
        return "".join(pieces) + text[position:end]
