"""Reading one upstream's reply under the time-outs: as a stream, or whole."""

from contextlib import suppress
from time import monotonic
from typing import Any, Generic

from ..errors import UpstreamError
from ..exchange import Exchange
from ..framing.base import too_large
from ..limits import Limits
from ..records import Reply
from ..stream.driver import Out, Stream
from ..stream.timers import Timeouts, Timers, timed_out
from ._links import Link, UpstreamStatusError

_LINGER_SECONDS = 0.1


class Flow(Generic[Out]):
    def __init__(
        self, stream: Stream[Out], link: Link, timeouts: Timeouts, *, keepalive_before_output: bool = True
    ) -> None:
        self.stream, self._link, self._timeouts = stream, link, timeouts
        self._timers = Timers(stream, monotonic(), timeouts, keepalive_before_output=keepalive_before_output)

    async def advance(self) -> Out:
        """Wait for the upstream or a timer, and return what that gives the client, which may be nothing."""
        try:
            chunk = await self._link.read(self._timers.deadline)
        except Exception as error:
            return self.stream.end_input(error)
        if chunk:
            return self._timers.feed(chunk, monotonic())
        return self._timers.tick(monotonic()) if chunk is None else self.stream.end_input()

    async def opening(self: "Flow[bytes]") -> bytes:
        """All up to the first output, keepalive or ending. Until it is sent, a failure can have its own status."""
        held = bytearray()
        self._link.punctual = self._timeouts.first_output < self._timeouts.idle
        while not (self.stream.has_output or self.stream.ending or self._timers.kept_alive):
            held += await self.advance()
        self._link.punctual = False
        return bytes(held)

    async def linger(self) -> Out:
        """What soon follows a good ending: maybe a `[DONE]`, and the body's end, which frees the connection."""
        rest, deadline, self._link.punctual = bytearray(), monotonic() + _LINGER_SECONDS, True
        if self.stream.ending and not self.stream.ending.error:
            with suppress(Exception):
                while monotonic() < deadline and (chunk := await self._link.read(deadline)) != b"":
                    rest += chunk or b""
        return self.stream.feed(bytes(rest))

    @property
    def early_error(self) -> UpstreamError | None:
        """The failure, if it came before any output."""
        return self.stream.ending.error if self.stream.ending and not self.stream.has_output else None


async def read_whole(exchange: Exchange[Any], link: Link, limits: Limits, seconds: float) -> Reply:
    limit = limits.stream_bytes if exchange.request.json.get("stream") else limits.event_bytes
    body, deadline = bytearray(), monotonic() + seconds
    try:
        while (chunk := await link.read(deadline)) != b"":
            body += chunk or b""
            if len(body) > limit:
                raise too_large(limit, "A reply")
            if monotonic() >= deadline:
                raise timed_out("no whole reply", seconds)
    except UpstreamError as error:
        return failure_reply(exchange, error)
    return exchange.reply(200, bytes(body))


def failure_reply(exchange: Exchange[Any], error: UpstreamError) -> Reply:
    return exchange.reply(*error.answer) if isinstance(error, UpstreamStatusError) else exchange.fail(error)
