"""A service that signs tenants in, picks their providers, redacts both ways, asks before dangerous calls and bills.

It serves Codex, Claude Code and the SDKs. `ask` and `bill` are your own code.
"""

from collections.abc import Awaitable, Callable

import httpx2
from fastapi import FastAPI, HTTPException, Request, Response

from codexbridge import PatternFilter, ToolCall, UpstreamError, neutral
from codexbridge.integrations import Relay, RequestRecord
from codexbridge.integrations.starlette import respond

SECRETS = PatternFilter(r"\bsk-[A-Za-z0-9]{16,}")
HARMLESS_TOOLS = {"update_plan", "view_image", "Read", "Grep", "Glob"}


def redact(prompt: neutral.Request) -> None:
    """Keeps secrets from the provider."""
    prompt.map_text(SECRETS.replace)


def create_app(
    tenants: dict[str, tuple[str, Relay]],  # each token's tenant and providers
    ask: Callable[[str, ToolCall], Awaitable[bool]],
    bill: Callable[[RequestRecord], Awaitable[None]],
) -> FastAPI:
    """The service. A tenant signs in with `Authorization: Bearer TOKEN`."""
    app, http = FastAPI(), httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))

    @app.post("/v1/{api:path}")
    async def serve(request: Request) -> Response:
        if not (found := tenants.get(request.headers.get("authorization", "").removeprefix("Bearer "))):
            raise HTTPException(401, "Sign in first.")
        tenant, relay = found

        async def guard(call: ToolCall) -> UpstreamError | None:
            is_allowed = call.name in HARMLESS_TOOLS or await ask(tenant, call)
            return None if is_allowed else call.fail("That command was not approved.")

        return await respond(
            request, relay, http, user=tenant, on_request=redact, text_filter=SECRETS, on_call=guard, on_record=bill
        )

    return app
