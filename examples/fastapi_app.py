"""An existing FastAPI service, with its own authentication and HTTP client, gains routes for Codex and Claude Code.

Run: DEEPSEEK_API_KEY=... SERVICE_TOKEN=... uvicorn --factory examples.fastapi_app:create_app
"""

import os
from contextlib import asynccontextmanager
from secrets import compare_digest
from typing import Annotated

import httpx2
from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response

from codexbridge import Profile
from codexbridge.integrations import Relay
from codexbridge.integrations.starlette import respond


def create_app(upstream: Profile | str = "deepseek", token: str | None = None) -> FastAPI:
    """The service. Its one user signs in with `Authorization: Bearer TOKEN`."""
    expected = f"Bearer {token or os.environ['SERVICE_TOKEN']}".encode()

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        # Each open stream holds a connection.
        async with httpx2.AsyncClient(limits=httpx2.Limits(max_connections=1000)) as app.state.http:
            yield

    async def current_user(authorization: Annotated[str, Header()] = "") -> str:
        if not compare_digest(authorization.encode(), expected):
            raise HTTPException(401, "Sign in first.")
        return "owner"

    app = FastAPI(lifespan=lifespan)

    # All that the service adds:
    relay = Relay(upstream)

    @app.post("/v1/responses")
    @app.post("/v1/messages")
    async def translate(request: Request, user: Annotated[str, Depends(current_user)]) -> Response:
        return await respond(request, relay, app.state.http, owner=user)

    return app
