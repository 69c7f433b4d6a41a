"""The one state machine. It owns the phases, the order of blocks, the assembly of calls, and the ending.

One block is open at a time, and closes when the next begins. A call closes only once its arguments are whole;
later blocks queue behind it.
"""

from collections import deque
from collections.abc import Hashable
from typing import Literal

from msgspec.structs import replace

from ..codec import Json, loads, mend
from ..errors import BridgeError, UpstreamError
from ..request.identity import ToolIdentity
from .blocks import Block, CallBlock, Citation, Kind
from .context import Context
from .custom_input import CustomInput
from .ending import FINISH_REASONS, Ending, Reason, Usage
from .ending import ResponseStreamPhase as Phase
from .roles import Writer

Move = Literal["start", "output", "usage", "defer", "complete", "truncate", "fail"]
TRANSITIONS: dict[Phase, dict[Move, Phase]] = {
    Phase.IDLE: {"start": Phase.IN_PROGRESS},
    Phase.IN_PROGRESS: {
        "output": Phase.IN_PROGRESS,
        "usage": Phase.IN_PROGRESS,
        "defer": Phase.IN_PROGRESS,
        "complete": Phase.COMPLETED,
        "truncate": Phase.INCOMPLETE,
        "fail": Phase.FAILED,
    },
    Phase.COMPLETED: {},
    Phase.INCOMPLETE: {},
    Phase.FAILED: {},
}
_IDLE, _COMPLETED = Phase.IDLE, Phase.COMPLETED  # looking up an enum member is slow
_LONGEST_NAME = 4096
_MOVE_TO = {phase: move for move, phase in TRANSITIONS[Phase.IN_PROGRESS].items()}
_ILLEGAL_IN = {Phase.IDLE: "output_before_start", Phase.IN_PROGRESS: "invalid_transition"}


class Machine:
    def __init__(self, context: Context, writer: Writer) -> None:
        self.context = context
        self.writer = writer
        self.phase = _IDLE
        self.blocks: list[Block] = []  # those that the writer has been told of
        self.open: Block | None = None
        self.latest: Block | None = None  # where a fragment of the same kind and key goes
        self.calls: dict[Hashable, CallBlock] = {}
        self.usage: Usage | None = None
        self.deferred_reason: str | None = None
        self.ending: Ending | None = None
        self.overruled = False  # the failure is ours, and not what the upstream said
        self.first_output_at: float | None = None
        self.ended_at: float | None = None
        self._queue: deque[Block] = deque()
        self._open_calls = 0

    def start(self, model: str | None = None) -> None:
        self.phase = self.check("start")
        self.context.model = self.context.model or model or ""
        self.writer.start()

    def ensure_started(self, model: str | None = None) -> None:
        if self.phase is _IDLE:
            self.start(model)

    def write(self, kind: Kind, text: str, key: Hashable = None, phase: str | None = None) -> str | None:
        """Add text, a refusal or reasoning. Returns as `extend` does."""
        block = self.latest
        if block is None or block.kind != kind or block.key != key:
            block = self._begin(Block(kind, key, phase=phase))
        return self.extend(block, text)

    def extend(self, block: Block, text: str) -> str | None:
        """Add a fragment. Returns it if it went straight to the open block and the next one would too."""
        try:
            data = None if block.half else text.encode()
        except UnicodeEncodeError:
            data = None
        if data is None:
            text = block.half + text
            half, block.half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else "", ""
            if text := mend(text.removesuffix(half)):
                self.extend(block, text)
            block.half = half
            return None
        block.content += data
        if block is not self.open:
            return None
        if type(block) is not CallBlock or block.input is None:
            self.writer.fragment(block, text)
        elif settled := block.input.feed(text):
            self.writer.fragment(block, settled)
        return None if self._queue else text

    def call(
        self, key: Hashable, id: str | None, name: str | None, arguments: str | None, *, name_may_grow: bool = False
    ) -> str | None:
        """Add to the call under `key`, or begin one. Returns as `extend` does."""
        call = self.calls.get(key)
        if call is None or (id and call.given_id and id != call.given_id):
            call = self._begin_call(key)
        if id and not call.given_id:
            call.given_id = id
        if call.tool is None:
            if name and name != call.name:
                call.name = call.name + name if name_may_grow and len(call.name) < _LONGEST_NAME else name
            tools = self.context.tools
            if call.name and (not name_may_grow or arguments or (tools and tools.is_whole_name(call.name))):
                self._identify(call)
                self._advance()
        if not arguments:
            return None
        if call.closed:
            if arguments.isspace():
                return None
            raise UpstreamError("The upstream added to a call's arguments after they were whole.")
        repeatable = self.extend(call, arguments)
        if self._queue and call is self.open and "}" in arguments and call.just_balanced():
            self._advance()
        return repeatable

    def seal(self, state: Json, key: Hashable = None, *, last: bool = False) -> None:
        """End the reasoning under `key` with state that must return to the provider. Late state gets its own block."""
        block = self.latest
        if last:
            self.label_last_text()
        if block is None or block.kind != "reasoning" or block.key != key:
            block = self._begin(Block("reasoning", key))
        block.data = state
        self.end_block(block)

    def add(self, kind: Kind, data: Json) -> None:
        """Add a block that arrives whole: a search, an image, or an item that the provider ran."""
        self.end_block(self._begin(Block(kind, data=data)))

    def cite(self, citation: Citation) -> None:
        block = self.latest
        if block is None or block.kind != "text":
            self.context.log.dropped("output.citation", "output[citation]", "no text was open for it")
            return
        block.citations = block.citations or []
        block.citations.append(citation)
        if block is self.open:
            self.writer.cite(block, citation)

    def end_block(self, block: Block) -> None:
        """Nothing more will come for this block."""
        block.ended = True
        if block is self.latest:
            self.latest = None
        self._advance()

    def set_usage(self, usage: Usage) -> None:
        self.check("usage")
        self.usage = usage

    def defer_finish(self, reason: str) -> None:
        """Take no more output, and keep the reason while usage may still follow."""
        self.check("defer")
        self.deferred_reason, self.latest, self.calls = reason, None, {}

    def finish(self, provider_reason: str | None, stop_sequence: str | None = None) -> None:
        self.check("complete")
        spelling = (provider_reason or "").lower()
        reason = FINISH_REASONS.get(self.context.finish_reasons.get(spelling, spelling))
        if reason is None:
            cause = f"ended the turn with {provider_reason!r}" if provider_reason else "gave no finish reason"
            self.fail(UpstreamError(f"The upstream {cause}."), provider_reason)
            return
        clean = reason in ("stop", "pause")
        for block in self._queue:
            if type(block) is CallBlock and block.tool is None and (clean or block.name):
                self._identify(block)
        self._advance(clean)
        last = self.open
        if type(last) is CallBlock:
            if self._settle(last, final=clean):
                self._close(last)
            elif clean:
                cut = UpstreamError(f"The arguments of the call to {last.name} are cut off or are not JSON.")
                self.fail(cut, provider_reason)
                return
        elif last is not None:
            self._flush_half(last)
        if clean:
            self.label_last_text()
        self._conclude(Ending(self._with_calls(reason), self.blocks, self.usage, None, provider_reason, stop_sequence))

    def fail(self, error: UpstreamError, provider_reason: str | None = None) -> None:
        """End as a failure. The open block stays open: Codex keeps, and runs, whatever is announced as done."""
        self.check("fail")
        self._conclude(Ending("error", self.blocks, self.usage, error, provider_reason))

    def retract(self, error: UpstreamError) -> None:
        """Turn an ending that the client has not been told into a failure."""
        if self.ending is not None and self.ending.error is None:
            self.overruled = True
            self.phase, self.ending = (
                Phase.FAILED,
                replace(self.ending, reason="error", error=self.context.redacted(error)),
            )

    def check(self, move: Move) -> Phase:
        """The phase to which `move` leads. Raises if it is illegal."""
        following = TRANSITIONS[self.phase].get(move)
        if following is not None and (self.deferred_reason is None or move != "output"):
            return following
        code = "delta_after_terminal" if following else _ILLEGAL_IN.get(self.phase, "delta_after_terminal")
        state = "a finish is deferred" if following else f"the stream is {self.phase}"
        raise BridgeError(f"The move {move!r} is illegal while {state}.", code=f"bridge.stream.{code}")

    def _begin(self, block: Block) -> Block:
        self.check("output")
        if self.first_output_at is None:
            self.first_output_at = self.context.clock()
        self.latest = block
        self._queue.append(block)
        if len(self._queue) == 1:  # otherwise it waits behind a call that was just as unfinished before
            self._advance()
        return block

    def _begin_call(self, key: Hashable) -> CallBlock:
        self._begin(call := CallBlock("call", key))
        self.calls[key] = call
        self._open_calls += 1
        if self._open_calls > self.context.limits.open_calls:
            message = f"The upstream has more than the limit of {self.context.limits.open_calls} calls open."
            raise UpstreamError(message, code="limit_exceeded")
        return call

    def _identify(self, call: CallBlock) -> None:
        context = self.context
        call.name = call.name or f"tool_{len(self.blocks)}"
        call.tool = context.tools.restore(call.name) if context.tools else ToolIdentity(call.name)
        if call.tool.kind == "custom":
            call.input = CustomInput()
        # Claude Code pairs calls with results across the whole conversation, so no id may come twice.
        is_new = call.given_id and call.given_id not in context.used_call_ids
        call.id = call.given_id if is_new else f"call_{context.response_id}_{len(context.used_call_ids)}"
        context.used_call_ids.add(call.id)

    def _advance(self, clean_end: bool = False) -> None:
        """Close and open blocks for as long as nothing holds them up."""
        queue = self._queue
        while True:
            if (block := self.open) is not None:
                if type(block) is CallBlock:
                    final = clean_end or (block.ended and bool(queue))
                    if not ((queue or block.ended) and self._settle(block, final=final)):
                        return
                elif not (queue or block.ended):
                    return
                elif block.kind == "text" and queue and queue[0].kind not in ("text", "refusal", "reasoning"):
                    block.phase = block.phase or "commentary"
                self._close(block)
            if not queue or (type(queue[0]) is CallBlock and queue[0].tool is None):
                return
            self._open_next()

    def _open_next(self) -> None:
        self.open = block = self._queue.popleft()
        self.blocks.append(block)
        self.writer.open(block)
        if block.content:
            waiting, half = block.text, block.half
            block.content, block.half = bytearray(), ""
            self.extend(block, waiting)
            block.half = half
        for citation in block.citations or ():
            self.writer.cite(block, citation)

    def _settle(self, call: CallBlock, *, final: bool) -> bool:
        """Whether the call is whole. `final` says that the model finished it, so that no arguments mean `{}`."""
        if call.input is not None:
            if rest := call.input.finish(final=final):
                self.writer.fragment(call, rest)
            return rest is not None
        if final and not call.content.strip():
            self.extend(call, "{}")
        if call.has_whole_arguments(self.context.limits.depth) or not final:
            return call.arguments is not None
        try:  # whole, though not an object: the client can tell the model so
            value = loads(call.content, self.context.limits.depth)
        except ValueError:
            return False
        call.arguments = {} if value is None else {"invalid_arguments": value}
        return True

    def _close(self, block: Block, *, whole: bool = True) -> None:
        if type(block) is CallBlock:
            block.closed = True
            self._open_calls -= 1
        elif block.half:
            self._flush_half(block)
        self.writer.close(block, whole=whole)
        self.open = None

    def _flush_half(self, block: Block) -> None:
        if block.half:
            block.half = ""
            self.extend(block, "\ufffd")

    def _with_calls(self, reason: Reason) -> Reason:
        return "tool_calls" if reason in ("stop", "pause") and CallBlock in map(type, self.blocks) else reason

    def label_last_text(self) -> None:
        """No more text or calls will come, so the open text's phase is known."""
        if self.open is not None and self.open.kind == "text" and self.open.phase is None:
            self.open.phase = "final_answer" if self._with_calls("stop") == "stop" else "commentary"

    def _conclude(self, ending: Ending) -> None:
        verdict = ending
        for hook in self.context.hooks:
            try:
                ending = hook(ending) or ending
            except Exception as fault:  # the client still needs an ending
                error = UpstreamError(f"A terminal hook raised {type(fault).__name__}.", code="hook_failed", status=500)
                error.__cause__ = fault
                ending = replace(ending, reason="error", error=error)
        self.overruled = ending.error is not verdict.error
        if ending.error is not None:
            self.context.redacted(ending.error)
        elif self.open is not None and type(self.open) is not CallBlock:
            self._close(self.open, whole=ending.phase is _COMPLETED)
        if self._queue:
            self.context.log.dropped("output.after_cut", "output", "what followed an unfinished call was not sent")
        self.phase = self.check(_MOVE_TO[ending.phase])
        self.ended_at = self.context.clock()
        self.ending, self.open, self.latest, self.calls = ending, None, None, {}
