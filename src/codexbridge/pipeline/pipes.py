"""Builds the way of a reply: reader, transcript, filters, machine and writer."""

from collections.abc import Callable

from msgspec.structs import replace

from ..diagnostics import Diagnostics
from ..filters import with_filters
from ..framing import FRAMINGS
from ..hooks import Hooks
from ..protocols import CLIENTS, UPSTREAMS
from ..request.context import Context
from ..stream.delta_reader import DeltaReader
from ..stream.driver import Pipe
from ..stream.ending import TerminalHook
from ..stream.forwarder import Forwarder
from ..stream.machine import Machine
from ..stream.moves import Moves
from ..stream.reader import NoTurnReader, Reader
from ..stream.transcript import Transcript
from ..stream.writer import Writer


def with_hooks(machine: Machine, hooks: Hooks) -> Moves:
    """The embedder's filters stand last, so that they see what the client would."""
    from ..filters.call_hook import CallGuard  # unused hooks cost nothing, not even their import
    from ..filters.text_hook import TextHook

    first: Moves = CallGuard(machine.context, machine, machine, hooks.on_call) if hooks.on_call else machine
    for make in reversed(hooks.text_filters):
        first = TextHook(machine.context, first, make)
    return first


def translating_pipe(machine: Machine, after_filters: Moves, reader: type[Reader] | None = None) -> Pipe:
    context = machine.context
    return (reader or _reader(context))(Transcript(machine, with_filters(after_filters, context))), None


def forwarding_pipe(context: Context, on_terminal: TerminalHook | None, *, hold_ending: bool) -> Pipe:
    # The machine only watches. Nothing is lost on this path, so what the reader cannot place is not reported.
    watching = replace(context, log=Diagnostics())
    machine = Machine(watching, Writer(watching), on_terminal, hold_ending=hold_ending)
    reader = _reader(context)(Transcript(machine))
    return reader, Forwarder(reader, CLIENTS[context.client].writer(context), FRAMINGS[context.profile.framing])


def _reader(context: Context) -> Callable[[Transcript], Reader]:
    if context.target.operation == "count_tokens":
        return NoTurnReader
    return DeltaReader if context.profile.reader is not None else UPSTREAMS[context.profile.protocol].reader
