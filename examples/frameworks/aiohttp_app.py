"""The relay in aiohttp."""

from aiohttp import ClientSession, web

from codexbridge.integrations import Relay, handle_async


def create_app(relay: Relay, http: ClientSession) -> web.Application:
    """Serves every protocol under /v1. Run it with `handler_cancellation=True`, to notice a client that leaves."""

    async def serve(request: web.Request) -> web.StreamResponse:
        body = request.content.iter_any()
        async with await handle_async(relay, request.method, request.path_qs, request.headers, body, http) as answer:
            response = web.StreamResponse(status=answer.status, headers=answer.headers)
            await response.prepare(request)
            await answer.write_to(response.write)
        return response

    app = web.Application()
    app.router.add_route("*", "/v1/{api:.*}", serve)
    return app
