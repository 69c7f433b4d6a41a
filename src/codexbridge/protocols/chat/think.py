"""Splits a leading `<think>` section from streamed text."""

from ...stream.machine import Machine
from .state import REASONING_FIELD

OPEN, CLOSE = "<think>", "</think>"
_MOST_LEADING_BLANKS = 64


class ThinkSplitter:
    """Holds back only what may yet become a tag. Once `done`, text no longer needs to pass through it."""

    __slots__ = ("_held", "_machine", "_state", "done")

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._held = ""
        self._state = "before"
        self.done = not machine.context.think_tags

    def feed(self, text: str) -> None:
        text, self._held = self._held + text, ""
        if self._state == "before":
            start = text.lstrip()
            if start.startswith(OPEN):
                self._state, text = "inside", start.removeprefix(OPEN)
            elif OPEN.startswith(start) and len(text) <= _MOST_LEADING_BLANKS:
                self._held = text
                return
        if self._state == "inside":
            thought, closed, text = text.partition(CLOSE)
            if not closed and (at := thought.rfind("<", -len(CLOSE))) >= 0 and CLOSE.startswith(thought[at:]):
                thought, self._held = thought[:at], thought[at:]
            if thought:
                self._machine.write("reasoning", thought)
            if not closed:
                return
            self._state = "after"
            self._machine.seal({REASONING_FIELD: OPEN})
        if self._state == "after":
            text = text.lstrip("\n")
        if text:
            self.done = True
            self._machine.write("text", text)

    def flush(self) -> None:
        """What is held will not become a tag."""
        if self._held:
            self._machine.write("reasoning" if self._state == "inside" else "text", self._held)
        self._held = ""
