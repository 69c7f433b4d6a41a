"""httpx2 transports that let the vendors' SDKs call any provider, in the same process."""

from collections.abc import AsyncIterator, Iterator
from math import inf

from msgspec.structs import replace

from ..records import Reply
from ..support.extras import needs
from ._http import IO, async_io, blocking_io, client_options
from ._incoming import Incoming
from ._links import run_sync
from ._relay import Relay
from ._relayed import RelayedRequest
from ._routing import Upstreams

with needs("transport"):
    import httpx2

__all__ = ["AsyncBridgeTransport", "BridgeTransport"]


class BridgeTransport(httpx2.BaseTransport):
    """Answers an `httpx2.Client` from a relay's upstreams, whichever host it asks. The SDK's own key goes nowhere.

    It calls the upstream with `http`, which it leaves open, or else with a client of its own.
    """

    def __init__(self, relay: Relay | Upstreams, *, http: httpx2.Client | None = None) -> None:
        self._relay = relay if isinstance(relay, Relay) else Relay(relay)
        self._http, self._owns_http = http or httpx2.Client(**client_options()), http is None
        self._io = blocking_io(self._http)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        """Translate one request, and its reply as that is read."""
        call = _call(self._relay, self._io, request)
        try:
            return _response(call, run_sync(call.start(request.read())))
        finally:
            if not call.streaming:
                run_sync(call.close())

    def close(self) -> None:
        """Close the connections to upstreams."""
        if self._owns_http:
            self._http.close()


class AsyncBridgeTransport(httpx2.AsyncBaseTransport):
    """`BridgeTransport` for an `httpx2.AsyncClient`, on asyncio."""

    def __init__(self, relay: Relay | Upstreams, *, http: httpx2.AsyncClient | None = None) -> None:
        self._relay = relay if isinstance(relay, Relay) else Relay(relay)
        self._http, self._owns_http = http or httpx2.AsyncClient(**client_options()), http is None
        self._io = async_io(self._http)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """Translate one request, and its reply as that is read."""
        call = _call(self._relay, self._io, request)
        try:
            return _response(call, await call.start(await request.aread()))
        finally:
            if not call.streaming:
                await call.close()

    async def aclose(self) -> None:
        """Close the connections to upstreams."""
        if self._owns_http:
            await self._http.aclose()


def _call(relay: Relay, io: IO, request: httpx2.Request) -> RelayedRequest:
    incoming = Incoming(request.method, request.url.path, request.url.query.decode(), dict(request.headers))
    # No socket lies between the SDK and us: it needs no keepalives, and its read time-out is ours to keep.
    given, patience = relay.timeouts, request.extensions.get("timeout", {}).get("read") or inf
    timeouts = replace(
        given, keepalive=inf, idle=min(given.idle, patience), whole_reply=min(given.whole_reply, patience)
    )
    return RelayedRequest(relay, io, incoming, next(iter(incoming.keys), ""), sole_owner=True, timeouts=timeouts)


def _response(call: RelayedRequest, reply: Reply) -> httpx2.Response:
    body = _Body(call, reply.body) if call.streaming else httpx2.ByteStream(reply.body)
    return httpx2.Response(reply.status, headers=reply.headers, stream=body)


class _Body(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, call: RelayedRequest, first: bytes) -> None:
        self._call, self._first = call, first

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        while self._call.streaming:
            yield run_sync(self._call.read())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        while self._call.streaming:
            yield await self._call.read()

    def close(self) -> None:
        run_sync(self._call.close())

    async def aclose(self) -> None:
        await self._call.close()
