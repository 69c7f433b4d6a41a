"""Finds a `</think>` whose opening tag was in the prompt, and so is missing from the model's text."""

import re

from ..request.context import Context
from ..request.envelope import THINK_CLOSE, THINK_OPEN
from .models import Habits
from .quoting import Quoting
from .text_calls.dialects import AFTER_ANGLE, AFTER_BRACKET

# In a sentence about it, the tag has a space or a quotation mark before it. Then it counts only if it ends the line
# and follows no word.
_LONE = rf"""(?<![ "'(]){THINK_CLOSE}|(?<![a-z:] ){THINK_CLOSE}(?=\r?\n)""".encode()
# After one of these, the tag may be data: in an example, in JSON, or in a call's arguments.
_MAKES_IT_DATA = rf"{THINK_OPEN}|\A\s*[{{\[]|<(?:{AFTER_ANGLE})|\[{AFTER_BRACKET}|to=functions"


class LoneTag:
    """Keeps text that is reasoning if the tag follows it, and the answer if it does not."""

    __slots__ = ("_is_expected", "_noted", "_quoting", "text")

    def __init__(self, *, is_expected: bool) -> None:
        self.text = bytearray()
        self._is_expected = is_expected
        self._quoting = Quoting()
        self._noted = 0

    def split(self, fragment: str) -> tuple[str, str] | None:
        """Add a fragment. Returns the reasoning, which may be empty, and the answer so far, once those are known."""
        start = max(self._noted, len(self.text) - len(THINK_CLOSE) - 1)
        self.text += fragment.encode()
        if self.text.find(THINK_CLOSE.encode(), start) < 0:
            return None
        for tag in re.compile(_LONE).finditer(self.text, start):
            self._quoting.unread += self.text[self._noted : tag.end()]
            self._noted = tag.end()
            if not self._quoting.is_quoted():
                thought = self.text[: tag.start()].decode()
                if re.search(THINK_OPEN if self._is_expected else _MAKES_IT_DATA, thought):
                    return "", self.text.decode()
                return thought, self.text[tag.end() :].decode()
        return None


def await_lone_tag(context: Context, habits: Habits) -> LoneTag | None:
    """Waiting costs an unstreamed reply nothing. A stream waits only if the model is known to think this way."""
    if context.profile.think_tags == "opened" or habits.opens_thought:
        return LoneTag(is_expected=True)
    return LoneTag(is_expected=False) if not context.streaming and habits.is_open else None
