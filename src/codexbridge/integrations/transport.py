"""Transports for httpx2 and classic httpx that let the vendors' SDKs call any provider, in the same process."""

import sys
from functools import cache
from math import inf
from threading import Lock
from types import ModuleType
from typing import Any, Self

from msgspec.structs import replace

from ..records import Reply
from ._answer import Answer, AsyncAnswer, started
from ._http import IO, AsyncHttpClient, HttpClient, async_io, blocking_io
from ._httpx import own_client_options
from ._incoming import Incoming
from ._options import Options
from ._relay import Relay
from ._relayed import RelayedRequest
from ._routing import Upstreams
from ._runtime import run_sync

__all__ = ["AsyncBridgeTransport", "BridgeTransport"]

# Each library's clients take any object with a transport's methods, while type checkers ask for its own base class.
_AnyTransport: Any = object


class BridgeTransport(_AnyTransport):  # type: ignore[misc]
    """Answers a `Client` from a relay's upstreams, whichever host it asks. The SDK's own key goes nowhere.

    It calls the upstream with `http`, which it leaves open, or else with a client of its own.
    """

    def __init__(self, relay: Relay | Upstreams, *, http: HttpClient | None = None) -> None:
        self._relay = relay if isinstance(relay, Relay) else Relay(relay)
        self._lent = None if http is None else blocking_io(http)
        self._own: Any = None
        self._opening = Lock()

    def handle_request(self, request: Any) -> Any:
        """Translate one request, and its reply as that is read."""
        with self._opening:
            if self._lent is None and self._own is None:
                self._own = (library := _library_of(request)).Client(**own_client_options(library))
        call = _call(self._relay, self._lent or blocking_io(self._own), request)
        return _response(request, Answer, call, run_sync(started(call, request.read())))

    def close(self) -> None:
        """Close the connections to upstreams."""
        own, self._own = self._own, None
        if own is not None:
            own.close()

    def __enter__(self) -> Self:
        """This transport, to be closed on leaving the block."""
        return self

    def __exit__(self, *error: object) -> None:
        """Close it."""
        self.close()


class AsyncBridgeTransport(_AnyTransport):  # type: ignore[misc]
    """`BridgeTransport` for an `AsyncClient`, on asyncio."""

    def __init__(self, relay: Relay | Upstreams, *, http: AsyncHttpClient | None = None) -> None:
        self._relay = relay if isinstance(relay, Relay) else Relay(relay)
        self._lent = None if http is None else async_io(http)
        self._own: Any = None

    async def handle_async_request(self, request: Any) -> Any:
        """Translate one request, and its reply as that is read."""
        if self._lent is None and self._own is None:
            self._own = (library := _library_of(request)).AsyncClient(**own_client_options(library))
        call = _call(self._relay, self._lent or async_io(self._own), request)
        return _response(request, AsyncAnswer, call, await started(call, await request.aread()))

    async def aclose(self) -> None:
        """Close the connections to upstreams."""
        own, self._own = self._own, None
        if own is not None:
            await own.aclose()

    async def __aenter__(self) -> Self:
        """This transport, to be closed on leaving the block."""
        return self

    async def __aexit__(self, *error: object) -> None:
        """Close it."""
        await self.aclose()


def _library_of(request: Any) -> ModuleType:
    """The one whose client is asking. It takes only its own kind of response."""
    return sys.modules[type(request.url).__module__.partition(".")[0]]


def _call(relay: Relay, io: IO, request: Any) -> RelayedRequest:
    incoming = Incoming(request.method, request.url.path, request.url.query.decode(), request.headers.multi_items())
    # No socket lies between the SDK and us: it needs no keepalives, and its read time-out is ours to keep.
    given, patience = relay.timeouts, request.extensions.get("timeout", {}).get("read") or inf
    timeouts = replace(
        given, keepalive=inf, idle=min(given.idle, patience), whole_reply=min(given.whole_reply, patience)
    )
    options = Options(owner=next(iter(incoming.keys), ""), sole_owner=True, timeouts=timeouts)
    return RelayedRequest(relay, io, incoming, options, in_process=True)


def _response(request: Any, kind: type, call: RelayedRequest, reply: Reply) -> Any:
    library = _library_of(request)
    body = _body_class(kind, library)(call, reply) if call.streaming else library.ByteStream(reply.body)
    return library.Response(reply.status, headers=reply.headers, stream=body)


@cache
def _body_class(kind: type, library: ModuleType) -> type:
    """An answer has a byte stream's methods, but each library also asks for its own base class."""
    return type("Body", (kind, library.SyncByteStream if kind is Answer else library.AsyncByteStream), {})
