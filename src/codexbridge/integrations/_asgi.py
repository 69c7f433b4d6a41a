"""Carries a `RelayedRequest` over ASGI."""

import asyncio
from contextlib import suppress

from ..errors import RequestError, UpstreamError
from ..records import Reply
from ..support.extras import needs
from ._incoming import Incoming
from ._relayed import CLIENT_LEFT, RelayedRequest

with needs("gateway"):
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send

_FAREWELL_SECONDS = 1


def incoming_of(request: Request, path: str | None = None) -> Incoming:
    """Its path is the one below any mount point."""
    scope = request.scope
    path = path or scope["path"].removeprefix(scope.get("root_path", ""))
    return Incoming(request.method, path, scope["query_string"].decode("latin-1"), dict(request.headers.items()))


async def answer(call: RelayedRequest, request: Request) -> Response:
    try:
        _check_type(call.incoming)
        return _Relayed(call, await _read(request, call.relay.limits.request_bytes))
    except RequestError as error:
        return await refuse(call, error)
    except BaseException:
        await call.close()
        raise


async def refuse(call: RelayedRequest, error: RequestError) -> Response:
    reply = call.refuse(error)
    await call.close()
    return Response(reply.body, reply.status, reply.headers)


def _check_type(incoming: Incoming) -> None:
    """A web page can post the other types, with the user's cookies, and its browser does not ask first."""
    kind = incoming.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_form = kind == "multipart/form-data" and incoming.route is not None and incoming.route.takes_form
    if incoming.is_relayed and kind != "application/json" and not is_form:
        raise RequestError("The content type must be application/json.", code="unsupported_media_type", status=415)
    if incoming.headers.get("content-encoding", "identity").lower() != "identity":
        raise RequestError("A compressed request cannot be read.", code="unsupported_media_type", status=415)


async def _read(request: Request, limit: int) -> bytes:
    body, declared = bytearray(), request.headers.get("content-length", "")
    try:
        if not (declared.isdecimal() and float(declared) > limit):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    break
            else:
                return bytes(body)
    except ClientDisconnect:
        raise RequestError("The request broke off.", code="client_disconnected", status=CLIENT_LEFT) from None
    raise RequestError(f"The request is over the limit of {limit} bytes.", code="request_too_large", status=413)


class _Relayed(Response):
    """Calls the upstream only as it is sent, when a client that leaves can be noticed."""

    def __init__(self, call: RelayedRequest, body: bytes) -> None:
        self.status_code, self.raw_headers, self.background = 200, [], None
        self._call, self._request_body, self._begun = call, body, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering, leaving = asyncio.create_task(self._answer(send)), asyncio.create_task(_disconnection(receive))
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        except asyncio.CancelledError:  # how a server stops a request once its time for shutting down has run out
            if answering.cancel():
                await self._bid_farewell(send)
            raise
        finally:
            answering.cancel()
            leaving.cancel()
            await self._call.close()
        if self.background is not None:
            await self.background()

    async def _answer(self, send: Send) -> None:
        call = self._call
        reply, self._request_body = await call.start(self._request_body), b""
        with suppress(OSError):  # how some servers say that the client has left
            await self._begin(reply, send)
            while call.streaming:
                await send({"type": "http.response.body", "body": await call.read(), "more_body": call.streaming})

    async def _begin(self, reply: Reply, send: Send) -> None:
        length = {} if self._call.streaming else {"content-length": str(len(reply.body))}
        self.headers.update(reply.headers | length)
        self.status_code, self._begun = reply.status, True
        await send({"type": "http.response.start", "status": reply.status, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": reply.body, "more_body": self._call.streaming})

    async def _bid_farewell(self, send: Send) -> None:
        error = UpstreamError("The server is shutting down.", code="server_shutdown", status=503)
        ending = self._call.abort(error)
        with suppress(OSError):  # which covers TimeoutError
            async with asyncio.timeout(_FAREWELL_SECONDS):
                if not self._begun:
                    await self._begin(self._call.refuse(error), send)
                elif ending or self._call.streaming:
                    await send({"type": "http.response.body", "body": ending})


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
