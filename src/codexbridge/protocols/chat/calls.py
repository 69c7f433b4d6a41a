"""Tells which call a fragment belongs to. Providers omit indexes, share them, and omit or repeat ids and names."""

from ...codec import dumps_text
from ...stream.blocks import CallBlock
from ...stream.machine import Machine
from . import wire
from .state import CarriedState

_NOTHING = wire.Function()


class CallSorter:
    __slots__ = ("_machine", "_numbers", "_state")

    def __init__(self, machine: Machine, state: CarriedState) -> None:
        self._machine = machine
        self._state = state
        self._numbers: dict[int | tuple[int | None, str] | None, int] = {}  # by index, by index and id, and the latest

    def read(self, piece: wire.ToolCall, *, first_in_chunk: bool, whole: bool) -> str | None:
        machine, numbers = self._machine, self._numbers
        function = piece.function or _NOTHING
        name, arguments = function.name, function.arguments
        if piece.custom and not name and not arguments:
            name, arguments = piece.custom.name, piece.custom.input
        verbatim = type(arguments) is str
        if not verbatim and arguments is not None:
            arguments = dumps_text(arguments)
        number = (
            numbers.get((piece.index, piece.id), numbers.get(piece.index)) if piece.id else numbers.get(piece.index)
        )
        call = (
            None
            if number is None or whole or not (first_in_chunk or piece.index is not None)
            else machine.calls[number]
        )
        if call is not None and (name or piece.id):
            restarts = bool(
                name and arguments and arguments[0] == "{" and call.content[-16:].rstrip().endswith(b"}")
            ) and call.has_whole_arguments(machine.context.limits.depth)
            if restarts and piece.id and piece.id == call.given_id and arguments == call.text:
                return None  # the whole call again
            if restarts or _names_another(call, piece.id, name):
                call = None
        if call is None:
            if not (name or arguments or piece.id):
                return None
            number = len(machine.calls)
        assert number is not None
        if piece.extra_content:
            self._state.keep_for_call(number, piece.extra_content)
        if call is None:
            self._state.seal(before_call=True)
        numbers[piece.index] = numbers[None] = number
        if piece.id:
            numbers[piece.index, piece.id] = number
        fragment = machine.call(number, piece.id, name, arguments, name_may_grow=not whole)
        return fragment if verbatim and not name and not piece.extra_content else None


def _names_another(call: CallBlock, id: str | None, name: str | None) -> bool:
    if id and call.given_id and id != call.given_id:
        return True
    return bool(name) and call.tool is not None and name != call.name
