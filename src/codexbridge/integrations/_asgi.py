"""Carries a `Call` over ASGI."""

import asyncio
from contextlib import suppress

from ..errors import RequestError, UpstreamError
from ..exchange import Reply
from ..extras import needs
from ._call import CLIENT_LEFT, Call

with needs("gateway"):
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send

_FAREWELL_SECONDS = 1


def target_of(request: Request) -> str:
    """The path below any mount point, and the query."""
    scope = request.scope
    return f"{scope['path'].removeprefix(scope.get('root_path', ''))}?{scope['query_string'].decode('latin-1')}"


async def answer(call: Call, request: Request, limit: int) -> Response:
    try:
        return _Relayed(call, await _read(request, limit))
    except RequestError as error:
        return await refuse(call, error)


async def refuse(call: Call, error: RequestError) -> Response:
    reply = call.refuse(error)
    await call.close()
    return Response(reply.body, reply.status, reply.headers)


async def _read(request: Request, limit: int) -> bytes:
    body, declared = bytearray(), request.headers.get("content-length", "")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise RequestError("A compressed request cannot be read.", code="unsupported_media_type", status=415)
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

    def __init__(self, call: Call, body: bytes) -> None:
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
