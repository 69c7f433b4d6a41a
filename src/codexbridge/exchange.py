"""One request and its reply."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .codec import dumps, loads_object
from .diagnostics import Diagnostic, Diagnostics
from .errors import BridgeError, UpstreamError
from .outbound import AdaptedRequest
from .protocols import CLIENTS, UPSTREAMS
from .providers.profile import Profile
from .stream.context import Context
from .stream.delta import DeltaReader
from .stream.ending import Ending, Usage
from .stream.machine import Machine
from .stream.passthrough import BytePassthrough, Edits, EventPassthrough
from .stream.roles import Reader, Writer
from .stream.translator import ByteStream, EventStream, Stream
from .upstream_errors import read_error_body, unreadable

if TYPE_CHECKING:
    from .types import UpstreamRequest

Event = TypeVar("Event")
_CODEX_WAIT = 5  # on a 429 that names no wait, Codex gives up at once
JSON_HEADERS = {"content-type": "application/json"}
SSE_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}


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


class Exchange(Generic[Event]):
    """Made by `Bridge.begin`. Send `request`, then hand the answer to one of `stream`, `events` and `reply`."""

    __slots__ = ("_context", "_machine", "_passes", "_path", "_request", "profile", "streaming")

    def __init__(
        self, context: Context, profile: Profile, path: str, request: AdaptedRequest[Any] | None, *, passes: bool
    ) -> None:
        self._context = context
        self._path = path
        self._request = request
        self._passes = passes
        self._machine: Machine | None = None
        self.profile = profile
        """The profile in force, after any entry for the model."""
        self.streaming = context.request.streaming
        """Whether the client asked for a stream."""

    @property
    def request(self) -> "AdaptedRequest[UpstreamRequest]":
        """The request for the upstream."""
        if self._request is None:
            raise BridgeError("This exchange was begun without a request.", code="bridge.exchange.no_request")
        return self._request

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Everything dropped, degraded or repaired so far, in the request and in the reply."""
        return list(self._context.log)

    @property
    def ending(self) -> Ending | None:
        """How the turn ended, once that is known."""
        return self._machine.ending if self._machine else None

    @property
    def record(self) -> ExchangeRecord:
        """The exchange so far, for a log."""
        context, machine, ending = self._context, self._machine, self.ending
        error = ending.error if ending else None
        first_output = machine.first_output_at if machine else None
        return ExchangeRecord(
            path=self._path,
            direction=f"{context.request.protocol}>{self.profile.protocol}",
            candidate=self.profile.name,
            model=(machine.context if machine else context).model,
            status=error.status if error else 200 if ending else None,
            outcome=machine.phase.value if machine else "idle",
            error=error.code if error else None,
            usage=machine.usage if machine else None,
            first_output_seconds=None if first_output is None else first_output - context.began,
            duration_seconds=((machine.ended_at if machine else None) or context.clock()) - context.began,
            diagnostics=tuple(dict.fromkeys(diagnostic.code for diagnostic in self._context.log)),
        )

    def stream(self, *, hold_ending: bool = False) -> Stream[bytes]:
        """Translate a 2xx answer as it arrives, into SSE bytes.

        With `hold_ending`, a good ending waits for `close`, so that the turn can be saved first.
        """
        if self._passes:
            return BytePassthrough(*self._parts(), self._edits(), hold_ending=hold_ending)
        return ByteStream(*self._parts(), hold_ending=hold_ending)

    def events(self) -> Stream[list[Event]]:
        """Translate a 2xx answer as it arrives, into the client's events as typed dicts."""
        return EventPassthrough(*self._parts(), self._edits()) if self._passes else EventStream(*self._parts())

    def reply(self, status: int, body: bytes | str, headers: Mapping[str, str] | None = None) -> Reply:
        """Translate a whole answer: JSON, SSE or an error. The result is SSE if the client asked for a stream."""
        body = body.encode(errors="backslashreplace") if isinstance(body, str) else body
        if not 200 <= status < 300:
            return self._error_reply(status, body, headers or {})
        fits = len(body) <= self._context.limits.event_bytes
        if self._passes and not self.streaming and fits and body.lstrip().startswith(b"{"):
            return self._forwarded(body)
        # A Responses stream ends with its own unstreamed form. Any other must be built up.
        as_bytes = self.streaming or (self._passes and self.profile.protocol == "responses")
        stream: Stream[Any] = self.stream() if as_bytes else EventStream(*self._parts())
        out = stream.feed(body) + stream.close()
        if stream.ending and stream.ending.error and not (self.streaming and stream.has_output):
            return self.fail(stream.ending.error)
        if self.streaming:
            return Reply(200, dict(SSE_HEADERS), out)
        return Reply(200, dict(JSON_HEADERS), dumps(stream.body()))

    def fail(self, error: UpstreamError) -> Reply:
        """The answer for a failure that came before anything was sent to the client, such as a refused connection."""
        earlier = self._machine
        machine, reader = self._parts()
        machine.usage, machine.context.hooks = earlier.usage if earlier else None, []
        as_stream = ByteStream(machine, reader).close(error)
        if earlier and earlier.ending and earlier.ending.error is error:
            self._machine = earlier  # it knows more of the turn
        # Codex compacts after an overflow only if that comes as response.failed.
        if error.code == "context_length_exceeded" and self.streaming and self._context.request.protocol == "responses":
            return Reply(200, dict(SSE_HEADERS), as_stream)
        seconds = error.retry_after
        if seconds is None and error.code == "rate_limit_exceeded" and self._context.request.from_codex:
            seconds = _CODEX_WAIT
        wait = {} if seconds is None else {"retry-after": str(ceil(seconds))}
        return Reply(
            error.status, JSON_HEADERS | wait, dumps(CLIENTS[self._context.request.protocol].error_body(error))
        )

    def _parts(self) -> tuple[Machine, Reader]:
        context = self._context.for_one_reading()
        self._machine = machine = Machine(context, CLIENTS[context.request.protocol].writer(context))
        if self.profile.reader is not None:
            return machine, DeltaReader(machine, self.profile.reader)
        return machine, UPSTREAMS[self.profile.protocol].reader(machine)

    def _edits(self) -> Edits:
        renamed = self._request is not None and self._request.json.get("model", "") != self._context.model
        return Edits(self._context.model if renamed else None, refill=self.profile.codex_backend)

    def _error_reply(self, status: int, body: bytes, headers: Mapping[str, str]) -> Reply:
        error = read_error_body(body, status, headers, self._context.clock())
        reply = self.fail(error)
        # An error that is already in the client's form keeps whatever else the provider put in it.
        if self._passes and error.code != "context_length_exceeded" and _has_the_form_of(body, reply.body):
            return Reply(reply.status, reply.headers, self._context.without_key(body))
        return reply

    def _forwarded(self, body: bytes) -> Reply:
        """A whole reply in the client's own protocol. It is read only to see how it went."""
        machine, reader = self._parts()
        machine.writer, machine.context.log = Writer(machine.context), Diagnostics()
        try:
            if self._path.endswith("/count_tokens") or self._context.request.body.get("background"):  # no turn to read
                machine.start()
                machine.finish("stop")
            else:
                reader.read_whole(body)
        except Exception as fault:
            return self.fail(unreadable(fault, body))
        if machine.ending and machine.ending.error and (machine.overruled or not machine.blocks):
            return self.fail(machine.ending.error)
        if self._edits().model is not None and "model" in (parsed := loads_object(body) or {}):
            body = dumps({**parsed, "model": self._context.model})
        return Reply(200, dict(JSON_HEADERS), body)


def _has_the_form_of(theirs: bytes, ours: bytes) -> bool:
    given = loads_object(theirs) or {}
    error = given.get("error")
    if not (isinstance(error, dict) and given.keys() >= (loads_object(ours) or {}).keys()):
        return False
    return all(isinstance(error.get(key), str) and error[key] for key in ("message", "type"))
