"""The relay in Litestar."""

from typing import Any

import httpx2
from litestar import Litestar, Request, route
from litestar.background_tasks import BackgroundTask
from litestar.response import Stream

from codexbridge.integrations import Relay, handle_async


def create_app(relay: Relay) -> Litestar:
    """Serves every protocol under /v1."""
    http = httpx2.AsyncClient()

    @route("/v1/{api:path}", http_method=["GET", "POST"], request_max_body_size=relay.limits.request_bytes)
    async def serve(request: Request[Any, Any, Any]) -> Stream:
        path = f"{request.url.path}?{request.url.query}"
        answer = await handle_async(relay, request.method, path, request.headers, request.stream(), http)
        closing = BackgroundTask(answer.aclose)
        return Stream(aiter(answer), status_code=answer.status, headers=answer.headers, background=closing)

    return Litestar([serve])
