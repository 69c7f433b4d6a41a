"""Gathers what a provider puts on its message and wants back: signatures, encrypted reasoning and their spelling."""

from ...codec import Json, check_depth
from ...stream.machine import Machine

# The state is the message's own fields, and these two directions for the request writer.
REASONING_FIELD = "$field"
CALL_EXTRAS = "$calls"
_GROWING_FIELDS = ("text", "summary")


class CarriedState:
    __slots__ = ("_details", "_machine", "fields", "saw_empty_reasoning")

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.fields: Json = {}
        self.saw_empty_reasoning = False
        self._details: list[tuple[Json, dict[str, list[str]]]] = []

    def keep_for_call(self, number: int, extra_content: Json) -> None:
        self.fields.setdefault(CALL_EXTRAS, {})[str(number)] = extra_content

    def keep_detail(self, detail: Json) -> str:
        """Add a fragment of `reasoning_details`, and return its text. Fragments of one entry go back joined."""
        pieces = {name: [text] for name in _GROWING_FIELDS if isinstance(text := detail.get(name), str)}
        self.fields["reasoning_details"] = None
        joined, texts = self._details[-1] if self._details else ({}, {})
        if (
            not joined
            or "data" in detail
            or joined.get("index") != detail.get("index")
            or joined.get("type") != detail.get("type")
        ):
            self._details.append((detail, pieces))
        else:
            joined.update({name: value for name, value in detail.items() if value})
            for name, found in pieces.items():
                texts.setdefault(name, []).extend(found)
        return "".join([found[0] for found in pieces.values()])

    def seal(self, *, before_call: bool = False, last: bool = False) -> None:
        """Hand what has gathered to the machine."""
        fields, machine = self.fields, self._machine
        if before_call and self.saw_empty_reasoning and not machine.calls:
            fields["reasoning_content"] = ""  # on a turn with calls, DeepSeek wants even an empty one back
        if not fields:
            return
        if self._details:
            fields["reasoning_details"] = [
                joined | {name: "".join(found) for name, found in texts.items()} for joined, texts in self._details
            ]
        check_depth(fields, machine.context.limits.depth)
        self.fields, self._details = {}, []
        machine.seal(fields, last=last)
