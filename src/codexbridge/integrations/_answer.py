"""The loop for any web framework: a request's parts go in, and a status, headers and a body come out."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from math import inf
from time import monotonic
from typing import Protocol, Self, Unpack

from ..errors import RequestError, UpstreamError
from ..records import Reply
from ..request.body import RequestBody
from ._http import AsyncHttpClient, HttpClient, async_io, blocking_io
from ._incoming import Incoming
from ._options import Options
from ._relay import Relay
from ._relayed import RelayedRequest
from ._report import client_stalled
from ._request_body import receive
from ._runtime import run_sync
from ._slow_hook import async_request


class Headers(Protocol):
    """Any framework's request headers."""

    def items(self) -> Iterable[tuple[str, str]]: ...


class _Answer:
    def __init__(self, call: RelayedRequest, reply: Reply) -> None:
        self._call = call
        self.status, self.headers = reply.status, reply.headers
        self.streaming = call.streaming
        """Whether more follows `body`. If not, the request has been recorded and needs no closing."""
        self.body = reply.body
        """The whole body, or the opening of a stream. Iterating gives this too."""

    def abort(self, error: UpstreamError) -> bytes:
        """Hang up on the upstream. Returns the failure ending for a stream that has had none."""
        return self._call.abort(error)


class Answer(_Answer):
    """What to send the client. Iterate over it for the body. It closes at the end, and WSGI servers close it."""

    def __iter__(self) -> Iterator[bytes]:
        """The body's pieces, each to be sent at once."""
        try:
            yield self.body
            while self._call.streaming:
                if data := run_sync(self._call.read()):
                    yield data
        finally:
            self.close()

    def close(self) -> None:
        """Hang up on the upstream, and record the request."""
        run_sync(self._call.close())


class AsyncAnswer(_Answer):
    """What to send the client. Iterate over it for the body, or call `write_to`. It closes at the end."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """The body's pieces, each to be sent at once."""
        async with self:
            yield self.body
            while self._call.streaming:
                if data := await self._call.read():
                    yield data

    async def write_to(self, write: Callable[[bytes], Awaitable[object]]) -> None:
        """Send the body with `write`, and close. Raises `TimeoutError` if the client stops reading."""
        async with self:
            await write_body(self._call, self.body, write)

    async def aclose(self) -> None:
        """Hang up on the upstream, and record the request."""
        await self._call.close()

    async def __aenter__(self) -> Self:
        """This answer, to be closed on leaving the block."""
        return self

    async def __aexit__(self, *error: object) -> None:
        """Close it."""
        await self.aclose()


def handle(
    relay: Relay,
    method: str,
    path: str,
    headers: Headers | Mapping[str, str],
    body: RequestBody,
    http: HttpClient | None = None,
    **options: Unpack[Options],
) -> Answer:
    """Answer a client's request from the relay's upstreams, called with `http`. `path` includes the query."""
    call = RelayedRequest(relay, blocking_io(http), _incoming(method, path, headers), options)
    return Answer(call, run_sync(started(call, body)))


async def handle_async(
    relay: Relay,
    method: str,
    path: str,
    headers: Headers | Mapping[str, str],
    body: RequestBody | AsyncIterable[bytes],
    http: AsyncHttpClient | None = None,
    **options: Unpack[Options],
) -> AsyncAnswer:
    """`handle`, on asyncio. A body that is still arriving is read within the relay's limits on size and time."""
    call = async_request(relay, async_io(http), _incoming(method, path, headers), options)
    return AsyncAnswer(call, await started(call, body))


async def started(call: RelayedRequest, body: RequestBody | AsyncIterable[bytes] | RequestError) -> Reply:
    """The call is left open only if its reply is a stream. An error in place of the body refuses it."""
    try:
        if isinstance(body, RequestError):
            return call.refuse(body)
        if isinstance(body, AsyncIterable):
            body = await receive(body, call.incoming, call.relay.limits, call.timeouts.client_body)
        return await call.start(body)
    except RequestError as error:
        return call.refuse(error)
    finally:
        if not call.streaming:
            await call.close()


async def write_body(call: RelayedRequest, first: bytes, write: Callable[[bytes], Awaitable[object]]) -> None:
    """One slow timer watches all the writes, since a time-out around each would cost more than the write."""
    loop, limit = asyncio.get_running_loop(), call.timeouts.client_read
    writing_since = monotonic()
    timer: asyncio.TimerHandle | None

    def watch() -> None:
        nonlocal timer
        if (left := writing_since + limit - monotonic()) > 0:
            timer = loop.call_later(min(left, limit), watch)
        else:
            call.abort(client_stalled())
            timeout.reschedule(0)

    timer = None if limit == inf else loop.call_later(limit, watch)
    try:
        async with asyncio.timeout(None) as timeout:
            await write(first)
            while call.streaming:
                writing_since = inf
                if data := await call.read():
                    writing_since = monotonic()
                    await write(data)
    finally:
        if timer is not None:
            timer.cancel()


def _incoming(method: str, path: str, headers: Headers | Mapping[str, str]) -> Incoming:
    path, _, query = path.partition("?")
    return Incoming(method.upper(), path, query, headers.items())
