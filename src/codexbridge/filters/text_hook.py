"""Runs the embedder's text filter over all that the model says."""

from collections.abc import Callable

from ..errors import UpstreamError
from ..hooks import TextFilter, hook_failed, new_filter, screened
from ..stream.blocks import Block, Citation
from ..stream.moves import Filter, Passage
from ..support.codec import mend
from ..support.strings import PROSE_KEYS, map_strings


class TextHook(Filter):
    _make: Callable[[], TextFilter]
    _block: Block | None = None
    _filter: TextFilter | None = None  # that of `_block`
    _citations: list[Citation] = []

    def write(self, block: Block, text: str) -> None:
        if block.kind == "call":
            self.next.write(block, text)
            return
        if block is not self._block or self._filter is None:
            self.release()
            self._block, self._filter = block, self._new_filter()
        if shown := _checked(self._filter.feed, text):
            self.next.write(block, shown)

    def release(self) -> None:
        block, text_filter, self._filter = self._block, self._filter, None
        if block is not None and text_filter is not None and (rest := _checked(text_filter.close)):
            self.next.write(block, rest)
        citations, self._citations = self._citations, []
        for citation in citations:
            self.next.cite(
                Citation(self._whole(citation.url), self._whole(citation.title), citation.start, citation.end)
            )

    def cite(self, citation: Citation) -> None:
        """It waits for the end of the text, since closing the filter now could let half a secret through."""
        self._citations.append(citation)

    def end(self, block: Block) -> None:
        if block.kind != "call":
            self.release()
        if block.data is not None and (shown := map_strings(block.data, self._whole, PROSE_KEYS)) != block.data:
            if block.kind == "reasoning":  # its envelope would carry the text, and its signature fits no other
                self.context.log.dropped("reasoning.state", "output", "the text filter changed what it signs")
            block.data = None if block.kind == "reasoning" else shown
        self.next.end(block)

    def fail(self, error: UpstreamError) -> None:
        """What the filter has kept is dropped, as it may be the beginning of a secret."""
        self.next.fail(screened(error, [self._make]))

    def passage(self, block: Block) -> Passage | None:
        return self.next.passage(block) if block.kind == "call" else None

    def _new_filter(self) -> TextFilter:
        try:
            return new_filter(self._make)
        except Exception as fault:
            raise hook_failed("text_filter", fault) from fault

    def _whole(self, text: str) -> str:
        text_filter = self._new_filter()
        return _checked(text_filter.feed, text) + _checked(text_filter.close) if text else text


def _checked(step: Callable[..., str], *text: str) -> str:
    try:
        return mend(step(*text))  # which raises for anything but text
    except Exception as fault:
        raise hook_failed("text_filter", fault) from fault
