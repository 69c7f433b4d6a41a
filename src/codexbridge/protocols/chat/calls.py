"""Tells which call a fragment belongs to.

Providers omit indexes, share them and move them; they omit, repeat and change ids; and some send a call again once
it is whole. A mistake here runs a command twice, or with half its arguments.
"""

from ...codec import dumps_text, loads_object
from ...stream.blocks import CallBlock
from ...stream.machine import Machine
from . import wire
from .state import CarriedState

_NOTHING = wire.Function()


class CallSorter:
    __slots__ = ("_in_one_piece", "_machine", "_numbers", "_state", "placeholder")

    def __init__(self, machine: Machine, state: CarriedState) -> None:
        self._machine = machine
        self._state = state
        # A call's number by index, by id, by both, and under None the latest.
        self._numbers: dict[int | str | tuple[int | None, str] | None, int] = {}
        self._in_one_piece: set[int] = set()
        self.placeholder: int | None = None  # a call whose arguments so far are `{}`, which real ones may replace

    def read(self, piece: wire.ToolCall, *, first_in_chunk: bool, whole: bool) -> str | None:
        machine, numbers = self._machine, self._numbers
        function = piece.function or _NOTHING
        name, arguments = function.name, function.arguments
        if piece.custom and not name and not arguments:
            name, arguments = piece.custom.name, piece.custom.input
        verbatim = type(arguments) is str
        if not verbatim:
            arguments = "" if arguments is None else dumps_text(arguments)
        if not (name or arguments or piece.id or piece.extra_content):
            return None
        number = None if whole else self._continued(piece, name, arguments, first_in_chunk)
        if number is not None and arguments[:1] == "{" and self._is_whole(number):
            if self._is_repeat(number, piece, name, arguments):
                return None
            number = None if name or piece.id not in (None, "", machine.calls[number].given_id) else number
        is_new = number is None
        if number is None:
            self.flush()
            number = len(machine.calls)
        if piece.extra_content:
            self._state.keep_for_call(number, piece.extra_content)
        if is_new:
            self._state.seal(before_call=True)
        numbers[piece.index] = numbers[None] = number
        if piece.id:
            numbers[piece.id] = numbers[piece.index, piece.id] = number
        fragment = self._add(number, piece.id, name, arguments, whole)
        return fragment if verbatim and not name and not piece.extra_content else None

    def flush(self) -> None:
        """No other arguments will replace a `{}`."""
        if (number := self.placeholder) is not None:
            self.placeholder = None
            self._machine.call(number, None, None, "{}", name_may_grow=True)

    def _add(self, number: int, id: str | None, name: str | None, arguments: str, whole: bool) -> str | None:
        call = self._machine.calls.get(number)
        if arguments and not (call and call.content):
            if arguments == "{}" and not whole:
                if self.placeholder != number:
                    self.flush()
                self.placeholder, arguments = number, ""
            elif self.placeholder == number:
                self.placeholder = None
            if call is None:
                self._in_one_piece.add(number)
        elif arguments:
            self._in_one_piece.discard(number)
        grows = not whole and self.placeholder != number
        return self._machine.call(number, None if call and call.given_id else id, name, arguments, name_may_grow=grows)

    def _continued(self, piece: wire.ToolCall, name: str | None, arguments: str, first_in_chunk: bool) -> int | None:
        """The call that the piece adds to, or None if it begins one."""
        numbers, index, id = self._numbers, piece.index, piece.id
        if arguments and not name:  # whatever its id and index say, it cannot be run by itself
            known = numbers.get((index, id), numbers.get(id)) if id else None
            return numbers.get(index, numbers.get(None)) if known is None else known
        number = numbers.get((index, id), numbers.get(index)) if id else numbers.get(index)
        if number is None or (index is None and not first_in_chunk):
            return None
        call = self._machine.calls[number]
        if _names_another(call, id, name) or (name and not id and self.placeholder == number and arguments == "{}"):
            return None
        return number

    def _is_whole(self, number: int) -> bool:
        call = self._machine.calls[number]
        return call.content[-16:].rstrip().endswith(b"}") and call.has_whole_arguments(
            self._machine.context.limits.depth
        )

    def _is_repeat(self, number: int, piece: wire.ToolCall, name: str | None, arguments: str) -> bool:
        """Whether arguments that follow whole ones only say the call again."""
        call = self._machine.calls[number]
        if name and not piece.id and number in self._in_one_piece:  # so do two like calls, where there are no ids
            return False
        return loads_object(arguments) in (call.arguments, {})


def _names_another(call: CallBlock, id: str | None, name: str | None) -> bool:
    if id and call.given_id and id != call.given_id:
        return True
    return bool(name) and call.tool is not None and name != call.name
