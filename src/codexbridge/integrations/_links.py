"""Reading from an upstream, with or without an event loop, behind one interface.

The exchange loop is written once, as coroutines. Over a `BlockingLink` they never suspend, and `run_sync` runs them.
"""

import asyncio
from collections.abc import AsyncIterable, Callable, Coroutine, Generator
from concurrent.futures import Future, wait
from math import inf
from threading import Thread
from time import monotonic, time
from typing import Any, Protocol, TypeVar

from ..errors import UpstreamError
from ..support.upstream_errors import read_error_body

T = TypeVar("T")
_READ_AHEAD_BYTES = 1 << 16
NO_FREE_CONNECTION = "no_free_connection"  # the code of a failure that is ours, and no upstream's
_CLOSED = "The upstream's reply was closed."


class UpstreamStatusError(UpstreamError):
    """An answer whose status is not 2xx. `answer` is what `Exchange.reply` takes."""

    def __init__(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        error = read_error_body(body, status, headers, time())
        super().__init__(
            error.message, code=error.code, path=error.path, status=error.status, retry_after=error.retry_after
        )
        self.answer = status, body, headers


class Link(Protocol):
    punctual: bool
    """Whether `read` must return at its deadline even where that is costly."""

    async def read(self, deadline: float) -> bytes | None:
        """All that has arrived; b"" at the end; None if nothing came, which may be said before `deadline`."""

    def abort(self, error: UpstreamError) -> None:
        """Make `read` raise `error`."""

    async def close(self) -> None:
        """Hang up."""


class BlockingLink:
    """Reads in the caller's thread, so its source needs a time-out of its own. A `punctual` read takes a thread.

    `interrupt` makes a read that is under way in another thread return.
    """

    def __init__(self, chunks: Generator[bytes | None, None, None], interrupt: Callable[[], None]) -> None:
        self.punctual = False
        self._chunks, self._interrupt = chunks, interrupt
        self._pending: Future[bytes | None] | None = None
        self._error: UpstreamError | None = None

    async def read(self, deadline: float) -> bytes | None:
        if self.punctual and self._pending is None:
            self._pending = Future()
            Thread(target=self._read_into, args=(self._pending,), daemon=True).start()
        if self._pending is None:
            return self._next()
        if not wait([self._pending], deadline - monotonic()).done:
            return None
        arrived, self._pending = self._pending, None
        return arrived.result()

    def abort(self, error: UpstreamError) -> None:
        self._error = error
        try:
            self._chunks.close()
        except ValueError:  # another thread is in a read, and hangs up when that returns
            self._interrupt()

    async def close(self) -> None:
        self.abort(UpstreamError(_CLOSED))

    def _next(self) -> bytes | None:
        chunk = next(self._chunks, b"")
        if self._error is not None:
            self._chunks.close()
            raise self._error
        return chunk

    def _read_into(self, pending: Future[bytes | None]) -> None:
        try:
            pending.set_result(self._next())
        except Exception as error:
            pending.set_exception(error)


class AsyncLink:
    """One task reads ahead, up to a bound, so that a deadline never cancels a read and a slow client slows it."""

    def __init__(self, chunks: AsyncIterable[bytes]) -> None:
        self.punctual = True
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._error: Exception | None = None
        self._ended = False
        self._reader: asyncio.Future[None] | None = None
        self._room: asyncio.Future[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = inf
        self._task = self._loop.create_task(self._pump(chunks))

    async def read(self, deadline: float) -> bytes | None:
        if not (self._buffer or self._ended):
            if deadline < self._alarm_at:  # deadlines mostly recede, so one early alarm serves many reads
                self._set_alarm(deadline)
            self._reader = self._loop.create_future()
            await self._reader
        if data := bytes(self._buffer):
            self._buffer.clear()
            _wake(self._room)
            return data
        if self._error is not None:
            raise self._error
        return b"" if self._ended else None

    def abort(self, error: UpstreamError) -> None:
        if not self._ended:
            self._task.cancel()
            self._end(error)

    async def close(self) -> None:
        self._set_alarm(inf)
        self.abort(UpstreamError(_CLOSED))
        if not self._task.done():
            await asyncio.wait([self._task])

    async def _pump(self, chunks: AsyncIterable[bytes]) -> None:
        buffer, source = self._buffer, aiter(chunks)
        try:
            async for chunk in source:
                if not buffer:
                    _wake(self._reader)
                buffer += chunk
                if len(buffer) >= _READ_AHEAD_BYTES:
                    self._room = self._loop.create_future()
                    await self._room
            self._end(None)
        except Exception as error:
            self._end(error)
        finally:
            if hasattr(source, "aclose"):
                await source.aclose()

    def _end(self, error: Exception | None) -> None:
        self._ended, self._error = True, self._error or error
        _wake(self._reader)

    def _set_alarm(self, when: float) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm_at = when
        self._alarm = None if when == inf else self._loop.call_later(when - monotonic(), self._ring)

    def _ring(self) -> None:
        self._alarm_at = inf
        _wake(self._reader)


def _wake(waiter: "asyncio.Future[None] | None") -> None:
    if waiter is not None and not waiter.done():
        waiter.set_result(None)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        work.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("A blocking exchange tried to wait for an event loop.")


async def call_here(function: Callable[..., T], /, *args: Any) -> T:
    """Stands in for `asyncio.to_thread` where there is no event loop to keep free."""
    return function(*args)
