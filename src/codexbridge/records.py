"""The plain results of an exchange: the request for the upstream, a whole reply, and what to log."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .diagnostics import Diagnostic
from .stream.ending import Usage

Body = TypeVar("Body", covariant=True)


@dataclass(slots=True)
class AdaptedRequest(Generic[Body]):
    """What to POST to the upstream. `url` is the profile's base URL and `path`; `body` is `json`, encoded.

    `diagnostics` names what the request lost on the way.
    """

    path: str
    url: str
    headers: dict[str, str] = field(repr=False)
    json: Body = field(repr=False)
    body: bytes = field(repr=False)
    diagnostics: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    """A whole answer for the client, in its own protocol."""

    status: int
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class ExchangeRecord:
    """What to log about an exchange. It holds no keys and no content."""

    path: str
    direction: str
    candidate: str
    model: str
    status: int | None
    """The HTTP status that fits the outcome, even where a failure came inside a 200 stream. None until it ends."""
    outcome: str
    error: str | None
    usage: Usage | None
    first_output_seconds: float | None
    duration_seconds: float
    diagnostics: tuple[str, ...]
