"""A text filter that replaces a pattern, even where it is split among fragments."""

import re
from collections.abc import Callable


class PatternFilter:
    """Replaces each match of `pattern`, as `re.sub` would with `replacement`. Pass it as a `text_filter`.

    The last `longest` characters of the text are kept back, in case they begin a match. So `longest` must be at least
    the length of the shortest match, and also of any match with a fixed end, such as a key with its closing line.
    A match that is still growing, as one of `sk-\\w+` can be, is kept back however long it gets.

    `replace` does the same to a whole text, which suits `request.map_text`.
    """

    def __init__(
        self,
        pattern: str | re.Pattern[str],
        replacement: str | Callable[[re.Match[str]], str] = "[redacted]",
        *,
        longest: int = 128,
    ) -> None:
        self._pattern = re.compile(pattern)
        self._replacement = replacement
        self._longest = longest
        self._text = ""
        self._start = 0  # what is before this has been returned, and is kept only for `\b` and look-behinds to see
        self._next_look = longest

    def __call__(self) -> "PatternFilter":
        """A new filter with the same settings, for one block."""
        return PatternFilter(self._pattern, self._replacement, longest=self._longest)

    def replace(self, text: str) -> str:
        """`text` with every match replaced."""
        return self._pattern.sub(self._replacement, text)

    def feed(self, text: str) -> str:
        """Take a fragment, and return the text that can no longer be part of a match."""
        self._text += text
        if len(self._text) <= self._next_look:
            return ""
        settled = self._settle(len(self._text) - self._longest)
        # Looking at a long match again after every fragment would take quadratic time.
        kept = len(self._text) - self._start
        self._next_look = len(self._text) + (kept if kept > 2 * self._longest else 0)
        return settled

    def close(self) -> str:
        """Return the rest."""
        return self._settle(len(self._text))

    def _settle(self, end: int) -> str:
        """Replace and return the text up to `end`, or up to a match that reaches past it."""
        text, position, pieces = self._text, self._start, []
        for match in self._pattern.finditer(text, position):
            if match.end() > end:
                end = min(end, match.start())
                break
            if match[0]:
                replacement = self._replacement
                pieces.append(text[position : match.start()])
                pieces.append(replacement(match) if callable(replacement) else match.expand(replacement))
                position = match.end()
        end = max(end, position)
        forgotten = max(0, end - self._longest)
        self._text, self._start = text[forgotten:], end - forgotten
        return "".join(pieces) + text[position:end]
