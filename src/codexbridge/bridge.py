"""The entry point: from a client's request to an exchange."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

from .diagnostics import Diagnostics
from .errors import BridgeError, RequestError
from .exchange import Exchange
from .limits import DEFAULT_LIMITS, Limits
from .profile import Profile
from .protocols import CLIENTS, RULES, UPSTREAMS
from .protocols.base import join_url
from .protocols.outbound import can_forward, forward, translated
from .providers.builtin import as_profile
from .records import AdaptedRequest
from .request.body import RequestBody, read_body
from .request.context import Context, Target
from .request.envelope import ID_MARK, Opener, new_id
from .stream.ending import TerminalHook
from .support.codec import Json, dumps

if TYPE_CHECKING:
    from . import types

Event = TypeVar("Event")


class _Options(TypedDict, total=False):
    strict: bool
    limits: Limits
    on_terminal: TerminalHook | None
    clock: Callable[[], float]
    ids: Callable[[], str]


class Bridge(Generic[Event]):
    """Translates between one client protocol and one provider. It is immutable, so threads can share it.

    `strict` refuses a request that would lose anything. `on_terminal` sees each ending before the client does, and
    may return another. `clock` and `ids` are there to make the output repeatable.
    """

    __slots__ = ("_client", "_clock", "_ids", "_limits", "_on_terminal", "_profile", "_strict")

    @overload
    def __init__(
        self: "Bridge[types.ResponsesEvent]",
        client: Literal["responses"],
        upstream: Profile | str,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: "Bridge[types.ChatEvent]", client: Literal["chat"], upstream: Profile | str, **options: Unpack[_Options]
    ) -> None: ...
    @overload
    def __init__(
        self: "Bridge[types.MessagesEvent]",
        client: Literal["messages"],
        upstream: Profile | str,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(
        self: "Bridge[types.ImagesEvent]",
        client: Literal["images"],
        upstream: Profile | str,
        **options: Unpack[_Options],
    ) -> None: ...
    @overload
    def __init__(self: "Bridge[Any]", client: str, upstream: Profile | str, **options: Unpack[_Options]) -> None: ...
    def __init__(
        self,
        client: str,
        upstream: Profile | str,
        *,
        strict: bool = False,
        limits: Limits = DEFAULT_LIMITS,
        on_terminal: TerminalHook | None = None,
        clock: Callable[[], float] = time.time,
        ids: Callable[[], str] = new_id,
    ) -> None:
        self._profile = as_profile(upstream)
        if client not in CLIENTS:
            raise BridgeError(f"A client is one of {', '.join(CLIENTS)}, not {client!r}.", code="bridge.client.unknown")
        if CLIENTS[client].draws and not RULES[self._profile.protocol].draws:
            raise BridgeError("The Images API needs a Responses upstream.", code="bridge.client.unsupported")
        self._client = client
        self._strict = strict
        self._limits = limits
        self._on_terminal = on_terminal
        self._clock = clock
        self._ids = ids

    @property
    def client(self) -> str:
        """The client's protocol."""
        return self._client

    @property
    def upstream(self) -> Profile:
        """The provider's profile."""
        return self._profile

    def begin(
        self,
        body: RequestBody,
        *,
        path: str | None = None,
        headers: Mapping[str, str] | None = None,
        model: str | None = None,
        api_key: str | None = None,
        history: Sequence[Json] | None = None,
    ) -> Exchange[Event]:
        """Translate a client's request, or raise `RequestError`.

        `path` and `headers` are the client's. `model` replaces its model for the upstream, while the reply keeps the
        client's. `api_key` goes into the upstream's headers and is kept out of errors. `history` is the items that
        a `previous_response_id` stands for.
        """
        client = CLIENTS[self._client]
        headers = {name.lower(): value for name, value in headers.items()} if headers else {}
        try:
            return self._begin(body, path or client.path, headers, model, api_key, history)
        except RequestError as error:
            error.body = dumps(client.error_body(error))
            raise

    def begin_without_request(self, *, model: str = "", streaming: bool = True) -> Exchange[Event]:
        """An exchange for a reply whose request was sent by other means. Every tool comes back as a function."""
        context = self._context(self._profile.for_model(model), Target())
        context.model, context.upstream_model, context.streaming = model, model, streaming
        context.forwards = can_forward(context.profile, self._client)
        return Exchange(context, CLIENTS[self._client].path, None, self._on_terminal)

    def _begin(
        self,
        given: RequestBody,
        path: str,
        headers: dict[str, str],
        alias_for: str | None,
        api_key: str | None,
        history: Sequence[Json] | None,
    ) -> Exchange[Event]:
        client = CLIENTS[self._client]
        target = client.target(path)
        data, sent = client.parse(given, headers, self._limits)
        asked_model = target.model or str(sent.get("model") or "")
        model = alias_for or asked_model
        context = self._context(self._profile.for_model(model), target)
        context.model, context.upstream_model, context.renamed = asked_model, model, model != asked_model
        context.settings = sent | dict.fromkeys(client.conversation_keys)
        context.from_codex = "client_metadata" in sent or _names_codex(headers)

        body = sent if history is None or client.with_history is None else client.with_history(sent, history)
        if alias_for and target.model is None:
            body = {**body, "model": alias_for}
        request = self._upstream_request(body, data if body is sent else None, headers, model, context)
        if self._strict and (loss := next((found for found in context.log if found.action != "repaired"), None)):
            message = f"strict mode refuses to lose this: {loss.message}."
            raise RequestError(message, code="lossy_request", path=loss.path)
        if api_key:
            request.headers |= context.profile.auth_headers(api_key)
        return Exchange(context, path.partition("?")[0].rstrip("/"), request, self._on_terminal)

    def _upstream_request(
        self, body: Json, data: bytes | None, headers: dict[str, str], model: str, context: Context
    ) -> AdaptedRequest[Any]:
        """`data` is the body as the client encoded it, unless that has been changed since."""
        profile, operation = context.profile, context.target.operation
        upstream = UPSTREAMS[profile.protocol]
        context.forwards = can_forward(profile, self._client) and upstream.forwarding.accepts(body, context)
        if operation == "count_tokens" and not (context.forwards and profile.counts_tokens):
            raise RequestError(f"{profile.name} does not count tokens.", code="unsupported_route", status=404)
        context.headers = {"content-type": "application/json", **upstream.headers, **profile.headers}
        if context.forwards:
            data = forward(body, data, headers, context)
        else:
            body, data, operation = translated(body, model, context), None, "generate"
        if upstream.finish_request(body, context):
            data = None
        if profile.rewrite is not None:
            body, data = profile.rewrite(body), None
            context.renamed = body.get("model", model) != context.model
        path = upstream.path_for(profile, operation, model, streaming=context.streaming)
        context.url = join_url(profile.base_url, path)
        context.request_body = data or dumps(body)
        return AdaptedRequest(path, context.url, context.headers, body, context.request_body, tuple(context.log))

    def _context(self, profile: Profile, target: Target) -> Context:
        client = CLIENTS[self._client]
        return Context(
            profile=profile,
            client=self._client,
            target=target,
            framing=target.framing or client.framing,
            limits=self._limits,
            log=Diagnostics(),
            clock=self._clock,
            began=self._clock(),
            response_id=ID_MARK + self._ids(),
            draws=client.draws,
        )


def _names_codex(headers: dict[str, str]) -> bool:
    return bool(headers) and "codex" in f"{headers.get('originator')} {headers.get('user-agent')}".lower()


def strip_envelopes(body: RequestBody, protocol: str) -> dict[str, Any]:
    """A copy of a request without this library's envelopes and ids, for a client that now calls a vendor directly."""
    if protocol not in UPSTREAMS:
        message = f"A protocol is one of {', '.join(UPSTREAMS)}, not {protocol!r}."
        raise BridgeError(message, code="bridge.client.unknown")
    _, copy = read_body(body, DEFAULT_LIMITS)
    UPSTREAMS[protocol].forwarding.unwrap(copy, Opener("", DEFAULT_LIMITS, Diagnostics()))
    return copy


@overload
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Literal["chat"], strict: bool = ...
) -> "AdaptedRequest[types.ChatRequest]": ...
@overload
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Literal["responses"], strict: bool = ...
) -> "AdaptedRequest[types.ResponsesRequest]": ...
@overload
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Literal["messages"], strict: bool = ...
) -> "AdaptedRequest[types.MessagesRequest]": ...
@overload
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Profile | str, strict: bool = ...
) -> "AdaptedRequest[types.UpstreamRequest]": ...
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Profile | str, strict: bool = False
) -> AdaptedRequest[Any]:
    """Translate a request alone, or raise `RequestError`."""
    return Bridge(client, upstream, strict=strict).begin(body).request
