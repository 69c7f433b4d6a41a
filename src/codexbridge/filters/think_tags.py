"""Makes reasoning of a leading `<think>` section in the model's text."""

from typing import Literal

from ..request.context import Context
from ..request.envelope import REASONING_FIELD, THINK_CLOSE, THINK_OPEN
from ..stream.blocks import Block
from ..stream.moves import Filter, Moves, Passage

_MOST_LEADING_BLANKS = 64


class ThinkTags(Filter):
    """Holds back only what may yet become a tag."""

    __slots__ = ("_held", "_state", "_text", "_thought")

    def __init__(self, context: Context, next: Moves) -> None:
        super().__init__(context, next)
        self._state: Literal["before", "inside", "after", "done"] = "before"
        self._held = ""
        self._text: Block | None = None  # the block that the held text came in
        self._thought: Block | None = None

    def write(self, block: Block, text: str) -> None:
        if self._state == "done" or block.kind != "text":
            self.next.write(block, text)
            return
        text, self._held, self._text = self._held + text, "", block
        if self._state == "before":
            text = self._open(text)
        if self._state == "inside":
            text = self._think(text)
        if self._state == "after":
            text = text.lstrip("\n")
        if text:
            self._state = "done"
            self.next.write(block, text)

    def release(self) -> None:
        held, self._held = self._held, ""
        if held and self._state == "inside":
            self._write_thought(held)
        elif held and self._text is not None:
            self.next.write(self._text if not self._text.closed else Block("text"), held)

    def passage(self, block: Block) -> Passage | None:
        if self._state == "done" or block.kind != "text":
            return self.next.passage(block)
        if self._state != "inside" or self._held or self._thought is None:
            return None
        passage = self.next.passage(self._thought)
        return passage and passage.unless(b"<")

    def _open(self, text: str) -> str:
        start = text.lstrip()
        if start.startswith(THINK_OPEN):
            self._state = "inside"
            return start.removeprefix(THINK_OPEN)
        if THINK_OPEN.startswith(start) and len(text) <= _MOST_LEADING_BLANKS:
            self._held = text
            return ""
        return text

    def _think(self, text: str) -> str:
        """Returns what follows the closing tag."""
        thought, closed, rest = text.partition(THINK_CLOSE)
        last_bracket = thought.rfind("<", -len(THINK_CLOSE))
        if not closed and last_bracket >= 0 and THINK_CLOSE.startswith(thought[last_bracket:]):
            thought, self._held = thought[:last_bracket], thought[last_bracket:]
        if thought:
            self._write_thought(thought)
        if closed:
            self._state = "after"
            block = self._open_thought()
            block.data = {REASONING_FIELD: THINK_OPEN}
            self.next.end(block)
        return rest

    def _write_thought(self, text: str) -> None:
        self.next.write(self._open_thought(), text)

    def _open_thought(self) -> Block:
        if self._thought is None or self._thought.closed:
            self._thought = Block("reasoning")
        return self._thought
