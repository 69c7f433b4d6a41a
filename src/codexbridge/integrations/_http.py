"""Sends an adapted request with the host's HTTP client."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import aclosing, suppress
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import UpstreamError
from ..records import AdaptedRequest
from ._links import NO_FREE_CONNECTION, AsyncLink, BlockingLink, Link, UpstreamStatusError, call_here

if TYPE_CHECKING:
    import httpx2

# The connect limit is below the first keepalive, so that an unreachable upstream can still be failed over.
_CLIENT_TIMEOUT = (10, None, 60, 60)
_ERROR_BYTES = 1 << 20


class IO(NamedTuple):
    """All that the exchange loop needs of the world."""

    send: Callable[[AdaptedRequest[Any], float, float], Link]  # given the longest silence before the headers, and after
    run_blocking: Callable[..., Awaitable[Any]]


def client_options() -> dict[str, Any]:
    """For a client of our own. A stream holds its connection to the end, so a cap on those would cap streams."""
    import httpx2

    return {"timeout": _CLIENT_TIMEOUT, "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=100)}


def blocking_io(http: "httpx2.Client") -> IO:
    def send(request: AdaptedRequest[Any], first_silence: float, silence: float) -> Link:
        response = None

        def chunks() -> Generator[bytes | None, None, None]:
            nonlocal response
            try:
                with _post(http, request, first_silence) as response:
                    # httpcore looks the time-out up again when it begins on the body.
                    response.request.extensions["timeout"]["read"] = _or_none(silence)
                    yield None
                    if response.is_success:
                        yield from response.iter_bytes()
                        return
                    body = bytearray()
                    for chunk in response.iter_bytes():
                        if _fills(body, chunk):
                            break
            except Exception as fault:
                raise _broken(fault, response) from fault
            raise UpstreamStatusError(response.status_code, bytes(body), dict(response.headers))

        return BlockingLink(chunks(), lambda: _interrupt(response))

    return IO(send, call_here)


def async_io(http: "httpx2.AsyncClient") -> IO:
    async def chunks(request: AdaptedRequest[Any]) -> AsyncIterator[bytes]:
        response, body = None, bytearray()
        try:
            async with _post(http, request, inf) as response, aclosing(response.aiter_bytes()) as source:
                if response.is_success:
                    async for chunk in source:
                        yield chunk
                    return
                async for chunk in source:
                    if _fills(body, chunk):
                        break
        except Exception as fault:
            raise _broken(fault, response) from fault
        raise UpstreamStatusError(response.status_code, bytes(body), dict(response.headers))

    return IO(lambda request, *silences: AsyncLink(chunks(request)), asyncio.to_thread)


def _post(http: "httpx2.Client | httpx2.AsyncClient", request: AdaptedRequest[Any], read: float) -> Any:
    # A client's read time-out, 5 s unless set, would cut off a model that thinks. A redirect would take the key along.
    timeout = (http.timeout.connect, _or_none(read), http.timeout.write, http.timeout.pool)
    return http.stream(
        "POST", request.url, headers=request.headers, content=request.body, timeout=timeout, follow_redirects=False
    )


def _fills(error_body: bytearray, chunk: bytes) -> bool:
    """Add `chunk`, and say whether that is as much of an error as is worth reading."""
    error_body += chunk
    return len(error_body) > _ERROR_BYTES


def _or_none(seconds: float) -> float | None:
    return None if seconds == inf else seconds


def _interrupt(response: "httpx2.Response | None") -> None:
    """Wake the thread that is reading `response`. HTTP/2 shares its socket with other requests, so that is left."""
    if response is None or response.is_closed or not response.http_version.startswith("HTTP/1"):
        return
    if network := response.extensions.get("network_stream"):
        with suppress(OSError):
            network.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def _broken(fault: Exception, response: object) -> UpstreamError:
    kind = type(fault).__name__  # by name, since `respond` works without our importing httpx2
    cause = f"{kind}: {fault}".removesuffix(": ")
    if kind == "PoolTimeout":
        message = "All of this server's connections to upstreams are in use: its HTTP client needs higher limits."
        return UpstreamError(message, code=NO_FREE_CONNECTION, status=503)
    if kind.endswith("Timeout"):
        return UpstreamError(f"The upstream timed out: {cause}", code="upstream_timeout", status=504)
    if response is None:
        return UpstreamError(f"The upstream cannot be reached: {cause}", code="upstream_unreachable")
    return UpstreamError(f"The upstream's reply broke off: {cause}", code="stream_interrupted")
