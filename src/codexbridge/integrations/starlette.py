"""A translating route for a Starlette or FastAPI service."""

from typing import TYPE_CHECKING, Unpack

from ..request.body import RequestBody
from ._asgi import answer, incoming_of
from ._http import AsyncHttpClient, async_io
from ._options import Options
from ._relay import Relay
from ._slow_hook import async_request

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.responses import Response

__all__ = ["respond"]


async def respond(
    request: "Request",
    relay: Relay,
    http: AsyncHttpClient | None = None,
    *,
    path: str | None = None,
    body: RequestBody | None = None,
    **options: Unpack[Options],
) -> "Response":
    """The response to a client's request, fetched with `http` from the relay's upstreams.

    The end of the request's path, or of `path`, picks the client's protocol. `body` stands in for the request's own,
    where the service has parsed or changed it.
    """
    call = async_request(relay, async_io(http), incoming_of(request, path), options)
    return await answer(call, request, body)
