"""Writes a summary as the one compaction item that the client asked for."""

from ...codec import Json
from ...request.compaction import seal_summary
from ...stream.blocks import Block, Citation
from ...stream.context import Context
from ...stream.ending import Ending, Usage
from .snapshot import write_usage
from .writer import ResponsesWriter


def writer_for(context: Context) -> ResponsesWriter:
    return CompactionWriter(context) if context.request.compact else ResponsesWriter(context)


class CompactionWriter(ResponsesWriter):
    """Codex fails the turn unless it gets exactly one item, so nothing else that the model says is written."""

    def open(self, block: Block) -> None: ...

    def fragment(self, block: Block, text: str) -> None: ...

    def cite(self, block: Block, citation: Citation) -> None: ...

    def close(self, block: Block, *, whole: bool = True) -> None: ...

    def body(self, ending: Ending) -> Json:
        if ending.error is None and not self.output:
            self._finish(
                self._announce("cmp", {"type": "compaction", "encrypted_content": seal_summary(ending.answer)})
            )
        response = super().body(ending)
        if self.context.request.compact == "item" or self.context.request.streaming:
            return response
        fields = {name: response[name] for name in ("id", "created_at", "output")}
        return {**fields, "object": "response.compaction", "usage": write_usage(ending.usage or Usage())}
