"""What a model says in one turn, in terms that the protocols share."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Protocol = str
Ending = Literal["stop", "length", "filter", "error", "cut"]


@dataclass
class Text:
    """Words for the user."""

    text: str


@dataclass
class Refusal:
    """Words that decline the request. Messages has no such block and gets them as text."""

    text: str


@dataclass
class Reasoning:
    """Thinking. `signature` is the opaque state that must come back; a `redacted` part has nothing else."""

    text: str = ""
    signature: str = ""
    redacted: bool = False


@dataclass
class Call:
    """A tool call. `arguments` that are not a string become JSON text, and an empty `id` is made up when rendered.

    Only Gemini and Chat carry a `signature`, and only Responses a `namespace` or a `custom` call's free text.
    `finished` is set by `read`: whether the capture told its client that the call may be run.
    """

    name: str
    arguments: Any = "{}"
    id: str = ""
    signature: str = ""
    namespace: str = ""
    custom: bool = False
    finished: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, str):
            self.arguments = json.dumps(self.arguments, ensure_ascii=False)


@dataclass(frozen=True)
class Usage:
    """Token counts. `input` includes `cached`, and `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    reasoning: int = 0


@dataclass(frozen=True)
class Failure:
    """A provider's error: an HTTP error as a step of a script, or the cause of a turn's "error" ending."""

    status: int = 500
    message: str = "The server had an error."
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


Part = Text | Refusal | Reasoning | Call


@dataclass(init=False)
class Turn:
    """One model turn: its parts in order (a string is `Text`), its usage and how it ends.

    The ending is "stop" (with or without calls), "length", "filter", "error", or "cut" for a stream that just stops.
    Passing a `failure` implies "error".
    """

    parts: tuple[Part, ...]
    ending: Ending
    usage: Usage | None
    failure: Failure | None

    def __init__(
        self, *parts: Part | str, ending: Ending = "stop", usage: Usage | None = None, failure: Failure | None = None
    ) -> None:
        self.parts = tuple(Text(part) if isinstance(part, str) else part for part in parts)
        self.failure = failure or (Failure() if ending == "error" else None)
        self.ending = "error" if failure else ending
        self.usage = usage

    @property
    def text(self) -> str:
        """All the text, joined."""
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def refusal(self) -> str:
        """All the refusal text, joined."""
        return "".join(part.text for part in self.parts if isinstance(part, Refusal))

    @property
    def reasoning(self) -> str:
        """All the readable reasoning, joined."""
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def calls(self) -> list[Call]:
        """The tool calls, in order."""
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def signatures(self) -> list[str]:
        """The opaque state of the reasoning and the calls, in order."""
        return [part.signature for part in self.parts if isinstance(part, Reasoning | Call) and part.signature]
