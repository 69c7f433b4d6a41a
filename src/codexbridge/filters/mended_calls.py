"""Mends the names and arguments of calls, where they have exactly one reading."""

import re

from ..errors import UpstreamError
from ..stream.blocks import Block, CallBlock
from ..stream.moves import Filter, Passage
from ..support.codec import Record
from .json_mender import ENDS_PLAIN_STRING, MAY_NEED_MENDING, JsonMender
from .shapes import Shape
from .text_calls.typed import offered_name

# What chat templates put around a name: harmony's and others' special tokens, Mistral's markers, and Kimi's counter.
_TEMPLATE_TOKENS = (
    r"<\|channel\|>(commentary|analysis|final)? ?(json|to=)?|<\|constrain\|> ?json|<\|start\|>assistant"
    r"|<[|｜][\w▁]+[|｜]>|<\|tool_call>call:|\[(TOOL_CALLS|ARGS)\]|</?tool_call>|</arg_value>|:\d+$"  # noqa: RUF001
)
_LONGEST_NAME = 256


class MendedCalls(Filter):
    """What it holds of a call stays held while other blocks begin, since the call may yet be added to."""

    _calls: "dict[Block, _Arguments]" = {}

    def call(self, call: CallBlock) -> None:
        if call not in self._calls:
            self._calls[call] = _Arguments(call)
        if not call.is_named:
            self.next.call(call)
            return
        if call.name not in self.context.schemas:
            self._mend_name(call)
        self.next.call(call)
        if waiting := self._calls[call].begin(self._shape_of(call.name)):
            self.next.write(call, waiting)

    def write(self, block: Block, text: str) -> None:
        if block in self._calls:
            text = self._calls[block].feed(text)
        if text:
            self.next.write(block, text)

    def end(self, block: Block) -> None:
        if block in self._calls:
            self._close(block)
        self.next.end(block)

    def finish(self, provider_reason: str | None, stop_sequence: str | None) -> None:
        for call in list(self._calls):
            self._close(call)
        self.next.finish(provider_reason, stop_sequence)

    def passage(self, block: Block) -> Passage | None:
        passage = self.next.passage(block)
        if passage is None or block not in self._calls:
            return passage
        return self._calls[block].narrowed(passage)

    def _mend_name(self, call: CallBlock) -> None:
        if len(call.name) > _LONGEST_NAME:
            return
        name = re.sub(_TEMPLATE_TOKENS, "", call.name).strip()
        if name != call.name and offered_name(name, self.context) in self.context.schemas:
            self.context.log.repaired("output.tool_name", "output[call]", "template tokens were cut from a name")
            call.name = name

    def _shape_of(self, name: str) -> Shape | None:
        """None for a custom tool, whose input need not be JSON."""
        context = self.context
        if context.tools is not None and context.tools.restore(name).kind == "custom":
            return None
        schema = context.schemas.get(name) or context.schemas.get(offered_name(name, context), {})
        return Shape.of_arguments(schema)

    def _close(self, call: Block) -> None:
        arguments = self._calls[call]
        if rest := arguments.close():
            self.next.write(call, rest)
        for mend in arguments.mends:
            self.context.log.repaired("output.arguments", "output[call]", mend)


class _Arguments(Record):
    """One call's fragments on their way to its mender.

    Some providers send all the arguments so far in each fragment. But `{"up":` and then `{"up":1}` may as well be two
    ordinary fragments, so such a fragment waits until one of the two readings fails.
    """

    _call: CallBlock
    _mender: JsonMender | None = None  # made once the name is known
    _may_be_raw: bool = False
    _is_raw: bool = False  # it is a custom tool's input with no JSON around it
    _waiting: list[str] = []
    _snapshot: str = ""  # the last fragment that repeated all before it
    _sent: int = 0  # how much of the snapshot the mender has had
    _joined: JsonMender | None = None  # tries the ordinary reading, while that may still be the right one

    @property
    def mends(self) -> list[str]:
        mends = self._mender.mends if self._mender else []
        return [*mends, "fragments that repeated all before them were read once"] if self._snapshot else mends

    def narrowed(self, passage: Passage) -> Passage | None:
        """The part of a passage in which nothing would be mended."""
        mender = self._mender
        if mender is None or self._snapshot:
            return None
        if mender.is_in_plain_string:
            return passage.unless_escaped(ENDS_PLAIN_STRING)
        return passage.recorded_in(mender.unread).unless(MAY_NEED_MENDING) if mender.may_skim else None

    def begin(self, shape: Shape | None) -> str:
        if self._mender is not None:
            return ""
        self._mender, self._may_be_raw = JsonMender(shape) if shape else JsonMender(), shape is None
        return self._mended(self._take_waiting()) if self._waiting else ""

    def feed(self, text: str) -> str:
        if self._mender is None:
            self._waiting.append(text)
            return ""
        if text[0] == "{" and not self._snapshot and len(self._call.said) > len(text):
            self._notice_snapshot(text)
        if not self._snapshot:
            return self._mended(text)
        repeats = text.startswith(self._snapshot)
        if self._joined is not None:
            self._waiting.append(text)
            self._joined.feed(text)
            if not repeats or self._joined.is_whole:
                return self._read_as_joined()
        elif not repeats:
            raise UpstreamError("The upstream's fragments of a call's arguments contradict each other.")
        self._snapshot = text
        return self._read_as_snapshot() if self._joined is None or self._joined.is_broken else ""

    def close(self) -> str:
        if self._mender is None:
            return self._take_waiting()
        text = ""
        if self._joined is not None:  # the ordinary reading is a cut call, unless the schema rules it out
            text = self._read_as_joined() if self._mender.takes_object else self._read_as_snapshot()
        return text + self._mender.close()

    def _notice_snapshot(self, text: str) -> None:
        said, data = self._call.said, text.encode()
        size_before = len(said) - len(data)
        if 0 < size_before <= len(data) and data.startswith(said[:size_before]):
            self._snapshot = said[:size_before].decode()
            self._sent, self._joined = len(self._snapshot), JsonMender()
            self._joined.feed(self._snapshot)

    def _read_as_joined(self) -> str:
        self._snapshot, self._joined = "", None
        return self._mended(self._take_waiting())

    def _read_as_snapshot(self) -> str:
        new, self._sent = self._snapshot[self._sent :], len(self._snapshot)
        self._joined, self._waiting = None, []
        return self._mended(new)

    def _mended(self, text: str) -> str:
        if self._may_be_raw and text.strip():
            self._is_raw, self._may_be_raw = not text.lstrip().startswith("{"), False
        return text if self._mender is None or self._is_raw else self._mender.feed(text)

    def _take_waiting(self) -> str:
        waiting, self._waiting = "".join(self._waiting), []
        return waiting
