"""The entry point: from a client's request to an exchange."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

from .codec import Json, dumps
from .diagnostics import Diagnostics
from .errors import BridgeError, RequestError
from .exchange import Exchange
from .intake import RequestBody, read_body
from .limits import DEFAULT_LIMITS, Limits
from .outbound import AdaptedRequest, Inbound, prepare, speaks
from .protocols import CLIENTS
from .protocols.responses.passing import with_history
from .providers import Profile
from .providers.builtin import as_profile
from .request.adapt import Plan
from .request.envelope import ID_MARK, new_id
from .request.model import Request
from .stream.context import Context
from .stream.ending import TerminalHook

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
        if client == "images" and self._profile.protocol != "responses":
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
        path = path.partition("?")[0].rstrip("/") if path else client.path
        headers = {name.lower(): value for name, value in headers.items()} if headers else {}
        try:
            return self._begin(body, path, headers, model, api_key, history)
        except RequestError as error:
            error.body = dumps(client.error_body(error))
            raise

    def begin_without_request(self, *, model: str = "", streaming: bool = True) -> Exchange[Event]:
        """An exchange for a reply whose request was sent by other means. Every tool comes back as a function."""
        profile = self._profile.for_model(model)
        context = self._context(Request(self._client, model, streaming), profile, None, Diagnostics())
        return Exchange(context, profile, CLIENTS[self._client].path, None, passes=speaks(profile, self._client))

    def _begin(
        self,
        given: RequestBody,
        path: str,
        headers: dict[str, str],
        model: str | None,
        api_key: str | None,
        history: Sequence[Json] | None,
    ) -> Exchange[Event]:
        data, sent = read_body(given, self._limits, headers.get("content-type", "") if self._client == "images" else "")
        body = sent if history is None else with_history(sent, history)
        body = {**body, "model": model} if model else body
        inbound = Inbound(self._client, path, headers, body, data if body is sent else None)
        profile, log = self._profile.for_model(str(body.get("model", ""))), Diagnostics()
        outbound = prepare(inbound, profile, self._limits, log)
        if self._strict and (loss := next((found for found in log if found.action != "repaired"), None)):
            message = f"strict mode refuses to lose this: {loss.message}."
            raise RequestError(message, code="lossy_request", path=loss.path)
        # The reply echoes what the client sent, and not what we made of it.
        request = outbound.request
        request.model = str(sent.get("model") or "")
        request.body = {**sent, request.items_path: None}  # the history is not echoed, and can be large
        context = self._context(request, profile, outbound.plan, log)
        if api_key:
            context.api_key = api_key.strip()
            outbound.adapted.headers |= profile.auth_headers(api_key)
        return Exchange(context, profile, path, outbound.adapted, passes=outbound.plan is None)

    def _context(self, request: Request, profile: Profile, plan: Plan | None, log: Diagnostics) -> Context:
        return Context(
            request,
            request.model,
            ID_MARK + self._ids(),
            self._clock,
            self._clock(),
            self._limits,
            log,
            plan.tools if plan else None,
            plan.used_call_ids if plan else set(),
            [hook for hook in (plan.check if plan else None, self._on_terminal) if hook is not None],
            profile.issuer,
            profile.finish_reasons,
            profile.think_tags,
            plan.need_arguments if plan else (),
        )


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
