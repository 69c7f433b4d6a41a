"""The ASGI app."""

from collections.abc import Collection

from ..errors import BridgeError, RequestError
from ..extras import needs
from ..integrations import Relay
from ..integrations._asgi import answer, refuse, target_of
from ..integrations._call import Call
from ..integrations._http import async_io, client_options
from ._guard import identify, require_json, require_local_program
from ._observer import Observer

with needs("gateway"):
    import httpx2
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
    from starlette.requests import Request
    from starlette.responses import JSONResponse, Response
    from starlette.types import Receive, Scope, Send


class Gateway:
    """Serves a relay's models in every protocol, with `/health` and `/metrics`. Run it, or mount it in another app.

    Without `client_keys`, it serves only programs on this machine. It leaves a given `http` client open.
    """

    def __init__(
        self, relay: Relay, *, client_keys: Collection[str] = (), http: httpx2.AsyncClient | None = None
    ) -> None:
        if isinstance(client_keys, str) or not all(key and key.isascii() and key == key.strip() for key in client_keys):
            message = "client_keys: it must be a list of ASCII keys, none blank or padded."
            raise BridgeError(message, code="bridge.gateway.invalid", path="client_keys")
        self._relay, self._client_keys, self._owns_http = relay, tuple(client_keys), http is None
        self._http = http or httpx2.AsyncClient(**client_options())
        self._io = async_io(self._http)
        self._observer = Observer()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve one ASGI connection."""
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.aclose()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] == "websocket":
            await _no_websockets()(scope, receive, send)
        else:
            await (await self._respond(Request(scope, receive)))(scope, receive, send)

    async def aclose(self) -> None:
        """Close the connections to upstreams. A mounted app hears of no shutdown, so its host calls this."""
        if self._owns_http:
            await self._http.aclose()

    async def _respond(self, request: Request) -> Response:
        headers, keys = dict(request.headers.items()), self._client_keys
        path = (target := target_of(request)).partition("?")[0].rstrip("/")
        if path == "/health":
            return JSONResponse({"status": "ok"})
        if headers.get("upgrade", "").lower() == "websocket":
            return _no_websockets()
        owner, refusal = identify(headers, keys), None
        try:
            if owner is None:
                raise RequestError("The client key is missing or wrong.", code="invalid_api_key", status=401)
            if not keys:
                require_local_program(headers, request.client.host if request.client else None)
            if request.method == "POST":
                require_json(headers, path)
            elif path == "/metrics":
                return Response(generate_latest(self._observer.registry), media_type=CONTENT_TYPE_LATEST)
        except RequestError as error:
            refusal = error
        call = Call(self._relay, self._io, request.method, target, headers, owner, sole_owner=len(keys) < 2)
        self._observer.began()
        call.observers.insert(0, self._observer.ended)
        return await (refuse(call, refusal) if refusal else answer(call, request, self._relay.limits.request_bytes))


def _no_websockets() -> Response:
    """On a 426, Codex turns to HTTP at once; on a 404 it first tries seven times."""
    error = {"message": "WebSockets are not served: use HTTP.", "type": "invalid_request_error", "code": "use_http"}
    return JSONResponse({"error": error}, 426)
