"""Reading one upstream's stream under the time-outs."""

from contextlib import suppress
from math import inf
from time import monotonic
from typing import Generic

from ..errors import UpstreamError
from ..stream.driver import Out, Stream
from ..stream.timers import Timeouts, Timers
from ._links import Link

_LINGER_SECONDS = 0.1


class Flow(Generic[Out]):
    def __init__(
        self, stream: Stream[Out], link: Link, timeouts: Timeouts, *, keepalive_before_output: bool = True
    ) -> None:
        self.stream, self._link, self._timeouts = stream, link, timeouts
        self.timers = Timers(stream, monotonic(), timeouts, keepalive_before_output=keepalive_before_output)
        self._punctual = timeouts.keepalive < inf

    async def advance(self, punctual: bool = False) -> Out:
        """Wait for the upstream or a timer, and return what that gives the client, which may be nothing."""
        try:
            chunk = await self._link.read(self.timers.deadline, punctual or self._punctual)
        except Exception as error:
            return self.stream.end_input(error)
        if chunk:
            return self.timers.feed(chunk, monotonic())
        return self.timers.tick(monotonic()) if chunk is None else self.stream.end_input()

    async def opening(self: "Flow[bytes]") -> bytes:
        """All up to the first output, keepalive or ending. Until it is sent, a failure can have its own status."""
        held = bytearray()
        while not (self.stream.has_output or self.stream.ending or self.timers.kept_alive):
            held += await self.advance(self._timeouts.first_output < self._timeouts.idle)
        return bytes(held)

    async def linger(self) -> Out:
        """What soon follows a good ending: maybe a `[DONE]`, and the body's end, which frees the connection."""
        rest, deadline = bytearray(), monotonic() + _LINGER_SECONDS
        if self.stream.ending and not self.stream.ending.error:
            with suppress(Exception):
                while monotonic() < deadline and (chunk := await self._link.read(deadline, True)) != b"":
                    rest += chunk or b""
        return self.stream.feed(bytes(rest))

    @property
    def early_error(self) -> UpstreamError | None:
        """The failure, if it came before any output."""
        return self.stream.ending.error if self.stream.ending and not self.stream.has_output else None
