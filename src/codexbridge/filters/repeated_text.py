"""Reads text once where a provider sends all of it so far in each fragment."""

from ..request.context import Context
from ..stream.blocks import Block
from ..stream.moves import Filter, Moves, Passage

# Ordinary fragments can also extend each other, as "-", "--" and "----" do. So it takes this many in a row from the
# start of a block, and the repeated text must have this many different characters.
_LEAST_FRAGMENTS = 3
_LEAST_VARIETY = 6
_MOST_HELD = 16


class RepeatedText(Filter):
    """Holds a fragment back only if it begins with all that its block has had."""

    __slots__ = ("_block", "_held", "_is_repeating", "_last")

    def __init__(self, context: Context, next: Moves) -> None:
        super().__init__(context, next)
        self._block = _NO_BLOCK
        self._last = ""  # the block's last fragment, for as long as each has extended the one before
        self._held: list[str] = []
        self._is_repeating = False

    def write(self, block: Block, text: str) -> None:
        if block is not self._block:
            self.release()
            self._block, self._is_repeating = block, False
            self._last = "" if block.kind == "call" else text
        elif last := self._last:
            if text.startswith(last) and (self._is_repeating or text != last):
                self._extend(last, text)
                return
            self.release()
            self._last = ""
        self.next.write(block, text)

    def release(self) -> None:
        if self._held:
            held, self._held, self._last = self._held[1:], [], ""
            for text in held:
                self.next.write(self._block, text)

    def passage(self, block: Block) -> Passage | None:
        return None if self._last else self.next.passage(block)

    def _extend(self, last: str, text: str) -> None:
        self._last, sent = text, last
        if not self._is_repeating:
            self._held = [*(self._held or [last]), text]  # the first has been sent
            if len(self._held) < _LEAST_FRAGMENTS or len(set(last)) < _LEAST_VARIETY or text.startswith(last * 2):
                if len(self._held) > _MOST_HELD:
                    self.release()
                return
            self.context.log.repaired("output.repeated", "output", "fragments that repeated the text were read once")
            sent, self._held, self._is_repeating = self._held[0], [], True
        if len(text) > len(sent):
            self.next.write(self._block, text[len(sent) :])


_NO_BLOCK = Block("text")
