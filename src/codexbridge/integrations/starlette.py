"""A translating route for a Starlette or FastAPI service."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ._asgi import answer, incoming_of
from ._http import async_io
from ._relay import Relay, RequestRecord
from ._relayed import RelayedRequest

if TYPE_CHECKING:
    import httpx2
    from starlette.requests import Request
    from starlette.responses import Response

__all__ = ["respond"]


async def respond(
    request: "Request",
    relay: Relay,
    http: "httpx2.AsyncClient",
    *,
    owner: str | None = None,
    path: str | None = None,
    on_record: Callable[[RequestRecord], object] | None = None,
) -> "Response":
    """The response to a client's request, fetched with `http` from the relay's upstreams.

    The end of the request's path, or of `path`, picks the client's protocol. Turns are kept for `previous_response_id`
    only under an `owner`, such as a user's id, and only that owner can go on from them. `on_record` gets the record.
    """
    return await answer(
        RelayedRequest(relay, async_io(http), incoming_of(request, path), owner, on_record=on_record), request
    )
