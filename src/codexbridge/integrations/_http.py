"""Sends an adapted request with the host's HTTP client."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import UpstreamError
from ..exchange import AdaptedRequest
from ._links import AsyncLink, BlockingLink, Link, Refusal, call_here

if TYPE_CHECKING:
    import httpx2

# The connect limit is below the first keepalive, so that an unreachable upstream still gets an HTTP status.
_CLIENT_TIMEOUT = (10, None, 60, 60)
_ERROR_BYTES = 1 << 20


class IO(NamedTuple):
    """All that the exchange loop needs of the world."""

    send: Callable[[AdaptedRequest[Any], float], Link]  # given the longest silence to allow
    run_blocking: Callable[..., Awaitable[Any]]


def client_options() -> dict[str, Any]:
    """For a client of our own. A stream holds its connection to the end, so a cap on those would cap streams."""
    import httpx2

    return {"timeout": _CLIENT_TIMEOUT, "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=100)}


def blocking_io(http: "httpx2.Client") -> IO:
    def chunks(request: AdaptedRequest[Any], silence: float) -> Generator[bytes, None, None]:
        response = None
        try:
            with _post(http, request, silence) as response:
                if response.is_success:
                    yield from response.iter_bytes()
                    return
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > _ERROR_BYTES:
                        break
        except Exception as fault:
            raise _broken(fault, response) from fault
        raise Refusal(response.status_code, bytes(body), dict(response.headers))

    return IO(lambda request, silence: BlockingLink(chunks(request, silence)), call_here)


def async_io(http: "httpx2.AsyncClient") -> IO:
    async def chunks(request: AdaptedRequest[Any]) -> AsyncIterator[bytes]:
        response, body = None, bytearray()
        try:
            async with _post(http, request, inf) as response:
                accepted, source = response.is_success, response.aiter_bytes()
                try:
                    async for chunk in source:
                        if accepted:
                            yield chunk
                        elif len(body := body + chunk) > _ERROR_BYTES:
                            break
                finally:
                    await source.aclose()
        except Exception as fault:
            raise _broken(fault, response) from fault
        if not accepted:
            raise Refusal(response.status_code, bytes(body), dict(response.headers))

    return IO(lambda request, silence: AsyncLink(chunks(request)), asyncio.to_thread)


def _post(http: "httpx2.Client | httpx2.AsyncClient", request: AdaptedRequest[Any], read: float) -> Any:
    # A client's read time-out, 5 s unless set, would cut off a model that thinks. A redirect would take the key along.
    timeout = (http.timeout.connect, None if read == inf else read, http.timeout.write, http.timeout.pool)
    return http.stream(
        "POST", request.url, headers=request.headers, content=request.body, timeout=timeout, follow_redirects=False
    )


def _broken(fault: Exception, response: object) -> UpstreamError:
    kind = type(fault).__name__  # by name, so that a client from httpx serves as well as one from httpx2
    cause = f"{kind}: {fault}".removesuffix(": ")
    if kind.endswith("Timeout"):
        return UpstreamError(f"The upstream timed out: {cause}", code="upstream_timeout", status=504)
    if response is None:
        return UpstreamError(f"The upstream cannot be reached: {cause}", code="upstream_unreachable")
    return UpstreamError(f"The upstream's reply broke off: {cause}", code="stream_interrupted")
