"""A client's request on its way in, and the choice between forwarding and translating it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..hooks import Hooks
from ..protocols import CLIENTS, DEFAULT_PROTOCOL
from ..protocols.base import ClientSide
from ..records import AdaptedRequest
from ..request.body import RequestBody
from ..request.context import Context
from ..request.model import Request
from ..support.codec import Json
from .edits import unread_texts, with_edits
from .upstream import copy_of, forwarded, may_forward, translate_reply_only, translated

if TYPE_CHECKING:
    from ..request.mends import Mend
    from .search import Search


class Intake:
    """Parses the body, and notes in the context what the client asked for."""

    __slots__ = ("_body", "_data", "_headers", "context", "path")

    def __init__(
        self,
        context: Context,
        given: RequestBody,
        path: str | None,
        headers: Mapping[str, str] | None,
        history: Sequence[Json] | None,
    ) -> None:
        client = CLIENTS[context.client]
        self.context = context
        self.path = path.partition("?")[0].rstrip("/") if path else client.path
        self._headers = {name.lower(): value for name, value in headers.items()} if headers else {}
        data, body = client.parse(given, self._headers, context.limits)
        if path:
            context.target = client.target(path)
            context.framing = context.target.framing or client.framing
        context.model = context.target.model or str(body.get("model") or "")
        context.settings = settings = body.copy()
        for key in client.conversation_keys:
            settings[key] = None
        if "client_metadata" in body or (headers and _names_codex(self._headers)):
            context.from_codex = True
        self._body: Json = body
        self._data: bytes | None = data  # the body as the client encoded it, for as long as that holds
        if history is not None and client.with_history is not None:
            self._body, self._data = client.with_history(body, history), None

    def read(self, body: Json | None = None, log: Diagnostics | None = None) -> Request:
        context = self.context
        log = Diagnostics() if log is None else log
        body, client = body or self._body, CLIENTS[context.client]
        if context.client == DEFAULT_PROTOCOL and client.conversation_keys[0] not in body:
            # Cursor posts another protocol's body to the usual path, and reads the reply in the path's protocol.
            client = next((other for other in CLIENTS.values() if _holds_conversation(body, other)), client)
        request = client.read_request(body, context.target, context.limits, log)
        request.model = context.model
        return request

    def read_for_hooks(self) -> Request:
        request = self.read()
        request.unread = unread_texts(request, [*map(self._body.get, CLIENTS[self.context.client].conversation_keys)])
        return request

    def prepare(
        self,
        edited: Request | None,
        alias_for: str | None,
        api_key: str | None,
        mends: "Sequence[Mend]",
        hooks: Hooks,
        search_rounds: int,
    ) -> tuple[AdaptedRequest[Any], "Search | None"]:
        """The request for the upstream, and the search if that is left to the host."""
        context = self.context
        context.upstream_model = model = alias_for or (edited.model if edited else context.model)
        context.renamed = model != context.model
        profile = context.profile.for_model(model)
        if mends:
            profile = profile.derive(**{name: value for mend in mends for name, value in mend.changes.items()})
            context.log.update((mend.diagnostic, None) for mend in mends)
        context.profile = profile
        auth_headers = profile.auth_headers(api_key) if api_key else {}
        hosts_search = search_rounds > 0 and profile.web_search is None and context.target.operation == "generate"
        adapted = self._forwarded(edited, hooks, hosts_search) if profile.protocol == context.client else None
        if adapted is None:
            request = self.read(self._body, context.log)  # even an edited request has lost what reading it loses
            request = copy_of(edited) if edited else request
            if hosts_search and request.web_search and request.web_search.live and not request.compact:
                from .search import Search

                search = Search(request, request.web_search, search_rounds, auth_headers)
                return search.next_request(context), search
            adapted = translated(request, context)
        if auth_headers:
            adapted.headers |= auth_headers
        return adapted, None

    def _forwarded(self, edited: Request | None, hooks: Hooks, hosts_search: bool) -> AdaptedRequest[Any] | None:
        """None where the profile, a hook's changes or a search need the request to be translated after all."""
        operation = self.context.target.operation
        # A provider's own compaction is no turn, so hooks could not read it. Ours is written from one.
        if not may_forward(self._body, self.context) or (hooks.see_reply and operation == "compact"):
            return None
        body: Json | None = self._body
        if edited is not None:
            body = with_edits(self._body, self.read(), edited, self.read)
        if body is None or (hosts_search and self._asks_for_search(edited)):
            return None
        seen = (edited or self.read()) if hooks.see_reply and operation == "generate" else None
        adapted = forwarded(body, self._data if body is self._body else None, self._headers, self.context)
        if seen is not None:
            translate_reply_only(seen, self.context)
        return adapted

    def _asks_for_search(self, edited: Request | None) -> bool:
        try:
            search = (edited or self.read()).web_search
        except RequestError:  # what we cannot read is for the upstream to judge
            return False
        return search is not None and search.live


def _holds_conversation(body: Json, client: ClientSide) -> bool:
    return not body.keys().isdisjoint(client.conversation_keys)


def _names_codex(headers: dict[str, str]) -> bool:
    return "codex" in f"{headers.get('originator')} {headers.get('user-agent')}".lower()
