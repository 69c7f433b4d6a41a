"""Mends the names and arguments of calls, where they have exactly one reading."""

import re

from ..errors import UpstreamError
from ..stream.blocks import Block, CallBlock
from ..stream.moves import Filter, Passage
from ..support.codec import Json, Record
from .json_mender import ENDS_PLAIN_STRING, MAY_BREAK_SYNTAX, MAY_BREAK_SYNTAX_OR_TYPES, JsonMender
from .shapes import Shape, takes_only_strings
from .text_calls.typed import offered_name

# What chat templates put around a name: harmony's and others' special tokens, Mistral's markers, and Kimi's counter.
_TEMPLATE_TOKENS = (
    r"<\|channel\|>(commentary|analysis|final)? ?(json|to=)?|<\|constrain\|> ?json|<\|start\|>assistant"
    r"|<[|｜][\w▁]+[|｜]>|<\|tool_call>call:|\[(TOOL_CALLS|ARGS)\]|</?tool_call>|</arg_value>|:\d+$"  # noqa: RUF001
)
_LONGEST_NAME = 256


class MendedCalls(Filter):
    """Most calls need no mending, so it only skims one until a fragment might, and then reads it from the start.

    What it holds of a call stays held while other blocks begin, since the call may yet be added to.
    """

    _skimmed: dict[Block, re.Pattern[bytes]] = {}  # each with the pattern for what might need mending
    _read: "dict[Block, _Arguments]" = {}

    def call(self, call: CallBlock) -> None:
        if not call.is_named:
            self._read.setdefault(call, _Arguments(call))
            self.next.call(call)
            return
        if call.name not in self.context.schemas:
            self._mend_name(call)
        self.next.call(call)
        if call not in self._read:
            has_one_type = takes_only_strings(self._schema_of(call.name))
            self._skimmed[call] = MAY_BREAK_SYNTAX if has_one_type else MAY_BREAK_SYNTAX_OR_TYPES
        elif waiting := self._read[call].begin(self._shape_of(call.name), b""):
            self.next.write(call, waiting)

    def write(self, block: Block, text: str) -> None:
        if type(block) is CallBlock:
            if block in self._skimmed:
                self._skim(block, text.encode())
            if block in self._read:
                text = self._read[block].feed(text)
        if text:
            self.next.write(block, text)

    def end(self, block: Block) -> None:
        if block in self._read:
            self._close(block)
        self.next.end(block)

    def finish(self, provider_reason: str | None, stop_sequence: str | None) -> None:
        for call in self._read:
            self._close(call)
        self.next.finish(provider_reason, stop_sequence)

    def passage(self, block: Block) -> Passage | None:
        passage = self.next.passage(block)
        if passage is None or block.kind != "call":
            return passage
        if block in self._skimmed:
            return passage.unless(self._skimmed[block].pattern)
        return passage.unless_escaped(ENDS_PLAIN_STRING) if self._read[block].is_in_plain_string else None

    def _skim(self, call: CallBlock, fragment: bytes) -> None:
        sent = len(call.said) - len(fragment)
        # Arguments open with a brace. A later fragment that does may be all of them over again.
        opens = fragment.startswith(b"{")
        is_odd = opens if sent else not opens
        if is_odd or self._skimmed[call].search(fragment):
            del self._skimmed[call]
            self._read[call] = arguments = _Arguments(call)
            arguments.begin(self._shape_of(call.name), call.said[:sent])

    def _mend_name(self, call: CallBlock) -> None:
        if len(call.name) > _LONGEST_NAME:
            return
        name = re.sub(_TEMPLATE_TOKENS, "", call.name).strip()
        if name != call.name and offered_name(name, self.context) in self.context.schemas:
            self.context.log.repaired("output.tool_name", "output[call]", "template tokens were cut from a name")
            call.name = name

    def _schema_of(self, name: str) -> Json:
        schemas = self.context.schemas
        return schemas.get(name) or schemas.get(offered_name(name, self.context), {})

    def _shape_of(self, name: str) -> Shape | None:
        """None for a custom tool, whose input need not be JSON."""
        tools = self.context.tools
        if tools is not None and tools.restore(name).kind == "custom":
            return None
        return Shape.of_arguments(self._schema_of(name))

    def _close(self, call: Block) -> None:
        arguments = self._read[call]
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

    @property
    def is_in_plain_string(self) -> bool:
        return self._mender is not None and self._mender.is_in_plain_string and not self._snapshot

    def begin(self, shape: Shape | None, sent: bytes | bytearray) -> str:
        """Returns what had waited for the name. `sent` is what the client already has."""
        if self._mender is not None:
            return ""
        self._mender = JsonMender(shape) if shape else JsonMender()
        self._may_be_raw = shape is None and not sent
        if sent:
            self._mender.catch_up(sent.decode())
        return self._mended(self._take_waiting()) if self._waiting else ""

    def feed(self, text: str) -> str:
        if self._mender is None:
            self._waiting.append(text)
            return ""
        if text[0] == "{" and not self._snapshot:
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
