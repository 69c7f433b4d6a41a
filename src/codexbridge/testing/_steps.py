"""The steps of a script, and the requests that they answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from ._turns import Failure, Protocol, Turn
from ._wire import Json


@dataclass
class Received:
    """A request that the provider saw. Header names are in lower case, and `protocol` is None for an unknown path.

    `abandoned` becomes true if the client hangs up before the answer is over.
    """

    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    json: Json
    protocol: Protocol | None
    abandoned: bool = False


@dataclass(frozen=True)
class Raw:
    """A step that sends exactly these bytes, or these chunks."""

    body: bytes | list[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})


@dataclass(frozen=True)
class Paced:
    """A step sent slowly, or not to its end.

    It waits `delay` seconds before the headers and `gap` before each frame. After `stall_after` frames it falls
    silent until the client gives up; after `drop_after` frames the connection breaks.
    """

    step: "Step"
    delay: float = 0
    gap: float = 0
    stall_after: int | None = None
    drop_after: int | None = None


Step: TypeAlias = "Turn | str | Failure | Raw | Paced | Callable[[Received], Step]"


@dataclass(frozen=True)
class Answer:
    """A step made ready for a transport to send."""

    request: Received
    status: int
    headers: Mapping[str, str]
    chunks: list[bytes]
    pace: Paced
