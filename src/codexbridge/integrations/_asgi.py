"""Carries a `RelayedRequest` over ASGI."""

import asyncio
from contextlib import suppress

from ..errors import RequestError, UpstreamError
from ..records import Reply
from ..request.body import RequestBody
from ..support.extras import needs
from ._answer import write_body
from ._incoming import Incoming
from ._relayed import RelayedRequest
from ._report import client_left, server_shutdown
from ._request_body import receive

with needs("gateway"):
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send

_FAREWELL_SECONDS = 1


def incoming_of(request: Request, path: str | None = None) -> Incoming:
    """Its path is the one below any mount point."""
    scope = request.scope
    path = path or scope["path"].removeprefix(scope.get("root_path", ""))
    return Incoming(request.method, path, scope["query_string"].decode("latin-1"), request.headers.items())


async def answer(call: RelayedRequest, request: Request, body: RequestBody | None = None) -> Response:
    try:
        if body is None:
            body = await receive(request.stream(), call.incoming, call.relay.limits, call.timeouts.client_body)
        return _Relayed(call, body)
    except ClientDisconnect:
        return await refuse(call, client_left())
    except RequestError as error:
        response = await refuse(call, error)
        if error.status == 408:
            response.headers["connection"] = "close"  # or the server would wait for the rest of the body
        return response
    except BaseException:
        await call.close()
        raise


async def refuse(call: RelayedRequest, error: RequestError | UpstreamError) -> Response:
    reply = call.refuse(error)
    await call.close()
    return Response(reply.body, reply.status, reply.headers)


class _Relayed(Response):
    """Calls the upstream only as it is sent, when a client that leaves can be noticed.

    The last message follows the record, because it ends the span of a server that is traced.
    """

    def __init__(self, call: RelayedRequest, body: RequestBody) -> None:
        self.status_code, self.raw_headers, self.background = 200, [], None
        self._call, self._request_body, self._begun = call, body, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        last: bytes | None = None
        try:
            last = await self._while_connected(receive, send)
        except asyncio.CancelledError:  # how a server stops a request once its time for shutting down has run out
            await self._bid_farewell(server_shutdown(), send)
            raise
        finally:
            try:
                await self._call.close()
            finally:
                if last is not None:
                    with suppress(OSError):
                        await send({"type": "http.response.body", "body": last})
        if self.background is not None:
            await self.background()

    async def _while_connected(self, receive: Receive, send: Send) -> bytes | None:
        """None if the client has left."""

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            connection.reschedule(0)

        watching = asyncio.create_task(watch())
        try:
            async with asyncio.timeout(None) as connection:
                return await self._answer(send)
        except OSError:  # how some servers say that the client has left; it covers TimeoutError
            if not (connection.expired() or self._begun):
                raise
            if not self._begun:  # Starlette's middleware raises unless there is a response
                await self._bid_farewell(client_left(), send)
            return None
        finally:
            watching.cancel()

    async def _answer(self, send: Send) -> bytes:
        """Sends all but the last piece, which it returns."""
        call = self._call
        reply, self._request_body = await call.start(self._request_body), b""
        await self._begin(reply, send)
        if not call.streaming:
            return reply.body
        await write_body(
            call, reply.body, lambda data: send({"type": "http.response.body", "body": data, "more_body": True})
        )
        return b""

    async def _begin(self, reply: Reply, send: Send) -> None:
        length = {} if self._call.streaming else {"content-length": str(len(reply.body))}
        self.headers.update(reply.headers | length)
        self.status_code, self._begun = reply.status, True
        await send({"type": "http.response.start", "status": reply.status, "headers": self.raw_headers})

    async def _bid_farewell(self, error: UpstreamError, send: Send) -> None:
        ending = self._call.abort(error)
        with suppress(OSError):  # which covers TimeoutError
            async with asyncio.timeout(_FAREWELL_SECONDS):
                if not self._begun:
                    reply = self._call.refuse(error)
                    await self._begin(reply, send)
                    ending = reply.body
                await send({"type": "http.response.body", "body": ending})
