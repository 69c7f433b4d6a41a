"""How a turn is spelled on the wire: the quirk switches, and what the renderers share."""

import json
from dataclasses import dataclass

from ._turns import Call, Part, Turn
from ._wire import Json, is_object

Event = Json | str


@dataclass(frozen=True)
class Style:
    quirks: frozenset[str]
    fragment: int
    model: str
    serial: int

    def __contains__(self, quirk: str) -> bool:
        return quirk in self.quirks

    def pieces(self, text: str) -> list[str]:
        if "split_surrogates" in self:  # a server written in JavaScript counts UTF-16 units
            units = text.encode("utf-16-le", "surrogatepass")
            return [units[at : at + 2].decode("utf-16-le", "surrogatepass") for at in range(0, len(units), 2)]
        return [text[at : at + self.fragment] for at in range(0, len(text), self.fragment)]

    def arguments(self, call: Call) -> list[str]:
        return [call.arguments] if "whole_calls" in self else self.pieces(call.arguments)

    def frame(self, event: Event, named: bool) -> bytes:
        data = event if isinstance(event, str) else dump(event)
        space, end = "" if "no_space" in self else " ", "\r\n" if "crlf" in self else "\n"
        lines = [": working", ""] if "comments" in self else []
        if named and isinstance(event, dict):
            lines.append(f"event:{space}{event['type']}")
        return encode(end.join([*lines, f"data:{space}{data}", "", ""]))


def dump(body: Json) -> str:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":"))


def encode(text: str) -> bytes:
    # A lone surrogate can only be inside a JSON string, where Python's escape for it is also JSON's.
    return text.encode("utf-8", "backslashreplace")


def left_open(turn: Turn, part: Part) -> bool:
    """Whether the turn broke off inside this part, so that the part gets no closing event."""
    if part is not turn.parts[-1] or turn.ending == "stop":
        return False
    return turn.ending in ("cut", "error") or (isinstance(part, Call) and not is_object(part.arguments))
