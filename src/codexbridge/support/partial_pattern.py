"""Partial matching, which `re` lacks: from where on could more text change what a pattern finds?

The pattern is rewritten so that each of its steps also matches the end of the text. An attempt that gets as far as
the end then succeeds there, and any other attempt goes as it did before.
"""

import re
from re import _compiler, _parser  # type: ignore[attr-defined]  # there is no public way to a pattern's parts
from typing import Any, TypeAlias

_Step: TypeAlias = tuple[Any, Any]
_END = _parser.parse(r"\Z").data
_LAST_LINE_BREAK = _parser.parse(r"\n?\Z").data
_ANYTHING = _parser.parse(r"[\s\S]")


class PartialPattern:
    def __init__(self, pattern: re.Pattern[str]) -> None:
        tree = _parser.parse(pattern.pattern, pattern.flags)
        self.shortest: int = tree.getwidth()[0]
        self.looks_back = 1
        """How many characters before a match can bear on it."""
        self._state = tree.state
        self._open_ended: re.Pattern[str] = _compiler.compile(self._opened(tree), pattern.flags)

    def undecided_from(self, text: str, position: int) -> int:
        """The matches that begin before this place are final, and end by it."""
        return next(match.start() for match in self._open_ended.finditer(text, position) if match.end() == len(text))

    def _opened(self, steps: Any) -> Any:
        return _parser.SubPattern(self._state, [self._opened_step(*step) for step in steps])

    def _opened_step(self, kind: Any, value: Any) -> _Step:
        step = [(kind, value)]
        match kind.name:
            case "SUBPATTERN" | "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return kind, (*value[:-1], self._opened(value[-1]))
            case "ATOMIC_GROUP":
                return kind, self._opened(value)
            case "BRANCH":
                return self._either(*map(self._opened, value[1]))
            case "GROUPREF_EXISTS":
                return kind, (value[0], self._opened(value[1]), self._opened(value[2] or ()))
            case "GROUPREF":  # the text may end in the middle of what the group held
                longest = min(self._state.groupwidths[value][1], _parser.MAXREPEAT)
                return self._either(step, [(_parser.MAX_REPEAT, (0, longest, _ANYTHING)), *_END])
            case "ASSERT" | "ASSERT_NOT" if value[0] > 0:  # a look-ahead
                return self._either([*self._opened(value[1]), *_END], step)
            case "ASSERT" | "ASSERT_NOT":
                self.looks_back += value[1].getwidth()[1]
            case "AT" if value is _parser.AT_END:  # `$` also matches before a line break that ends the text
                return self._either(_LAST_LINE_BREAK, step)
        return self._either(_END, step)

    def _either(self, *choices: Any) -> _Step:
        return _parser.BRANCH, (None, [_parser.SubPattern(self._state, list(steps)) for steps in choices])
