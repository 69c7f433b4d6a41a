"""The ASGI app."""

from collections.abc import Collection

from ..errors import BridgeError, RequestError
from ..integrations import Relay
from ..integrations._asgi import answer, incoming_of, refuse
from ..integrations._http import async_io, client_options
from ..integrations._relayed import RelayedRequest
from ..support.extras import needs
from ._guard import identify, is_local_program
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
        incoming, keys, observer = incoming_of(request), self._client_keys, self._observer
        if incoming.path == "/health":
            return JSONResponse({"status": "ok"})
        if incoming.headers.get("upgrade", "").lower() == "websocket":
            return _no_websockets()
        owner = identify(incoming.keys, keys)
        if owner is None:
            refusal = RequestError("The client key is missing or wrong.", code="invalid_api_key", status=401)
        elif not (keys or is_local_program(incoming.headers, request.client.host if request.client else None)):
            message = "Without client keys, only programs on this machine that call it by a loopback name are served."
            refusal = RequestError(message, code="forbidden", status=403)
        elif incoming.path == "/metrics":
            return Response(generate_latest(observer.registry), media_type=CONTENT_TYPE_LATEST)
        else:
            refusal = None
        call = RelayedRequest(
            self._relay, self._io, incoming, owner, sole_owner=len(keys) < 2, on_record=observer.ended
        )
        observer.began()
        return await (refuse(call, refusal) if refusal else answer(call, request))


def _no_websockets() -> Response:
    """On a 426, Codex turns to HTTP at once; on a 404 it first tries seven times."""
    error = {"message": "WebSockets are not served: use HTTP.", "type": "invalid_request_error", "code": "use_http"}
    return JSONResponse({"error": error}, 426)
