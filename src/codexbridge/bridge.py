"""The entry point: from a client's request to an exchange."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack, overload

from .diagnostics import Diagnostics
from .errors import BridgeError, RequestError
from .exchange import Exchange
from .hooks import CallHook, Hooks, RequestHook, TextFilter, check_edit
from .limits import DEFAULT_LIMITS, Limits
from .pipeline.intake import Intake
from .profile import Profile
from .protocols import CLIENTS, RULES, UPSTREAMS
from .protocols.outbound import can_forward
from .providers.builtin import get_profile
from .records import AdaptedRequest
from .request.body import RequestBody, read_body
from .request.context import Context
from .request.envelope import ID_MARK, Opener, new_id
from .request.model import Request
from .stream.ending import TerminalHook
from .support.codec import Json, dumps

if TYPE_CHECKING:
    from . import types
    from .request.mends import Mend

Event = TypeVar("Event")
ClientProtocol: TypeAlias = Literal["responses", "chat", "messages", "gemini", "images"]
_NO_HOOKS = Hooks()


class _Options(TypedDict, total=False):
    strict: bool
    limits: Limits
    on_request: RequestHook | None
    text_filter: Callable[[], TextFilter] | None
    on_call: CallHook | None
    on_terminal: TerminalHook | None
    search_rounds: int
    clock: Callable[[], float]
    ids: Callable[[], str]


class Bridge(Generic[Event]):
    """Translates between one client protocol and one provider. It is immutable, so threads can share it.

    `strict` refuses a request that would lose anything. `clock` and `ids` are there to make the output repeatable.

    The hooks hold for every protocol, and one that raises fails the turn. `on_request` may change the neutral request,
    or raise `RequestError`. `text_filter` makes a `TextFilter` for each block of the model's text. `on_call` sees each
    whole call, and returns None, a changed call or `call.fail(...)`. `on_terminal` sees each ending before the client
    does, and may return another.

    With `search_rounds`, a client's live search is left to the host where the provider has none: see `Hold`.
    """

    __slots__ = (
        "_client",
        "_clock",
        "_hooks",
        "_ids",
        "_limits",
        "_on_terminal",
        "_profile",
        "_search_rounds",
        "_strict",
    )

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
        self: "Bridge[types.GeminiEvent]",
        client: Literal["gemini"],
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
    def __init__(
        self: "Bridge[Any]", client: ClientProtocol, upstream: Profile | str, **options: Unpack[_Options]
    ) -> None: ...
    def __init__(
        self,
        client: str,
        upstream: Profile | str,
        *,
        strict: bool = False,
        limits: Limits = DEFAULT_LIMITS,
        on_request: RequestHook | None = None,
        text_filter: Callable[[], TextFilter] | None = None,
        on_call: CallHook | None = None,
        on_terminal: TerminalHook | None = None,
        search_rounds: int = 0,
        clock: Callable[[], float] = time.time,
        ids: Callable[[], str] = new_id,
    ) -> None:
        self._profile = get_profile(upstream) if isinstance(upstream, str) else upstream
        if client not in CLIENTS:
            raise BridgeError(f"A client is one of {', '.join(CLIENTS)}, not {client!r}.", code="bridge.client.unknown")
        if CLIENTS[client].draws and not RULES[self._profile.protocol].draws:
            raise BridgeError("The Images API needs a Responses upstream.", code="bridge.client.unsupported")
        self._client = client
        self._strict = strict
        self._limits = limits
        self._on_terminal = on_terminal
        self._hooks = _NO_HOOKS.joined(on_request, text_filter, on_call)
        self._search_rounds = search_rounds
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

    def with_hooks(
        self,
        *,
        on_request: RequestHook | None = None,
        text_filter: Callable[[], TextFilter] | None = None,
        on_call: CallHook | None = None,
    ) -> Self:
        """A bridge that runs these hooks too, after its own."""
        bridge = copy(self)
        bridge._hooks = self._hooks.joined(on_request, text_filter, on_call)
        return bridge

    def begin(
        self,
        body: RequestBody,
        *,
        path: str | None = None,
        headers: Mapping[str, str] | None = None,
        model: str | None = None,
        api_key: str | None = None,
        history: Sequence[Json] | None = None,
        edited: Request | None = None,
        mends: "Sequence[Mend]" = (),
    ) -> Exchange[Event]:
        """Translate a client's request, or raise `RequestError`.

        `path` and `headers` are the client's. `model` replaces its model for the upstream, while the reply keeps the
        client's. `api_key` goes into the upstream's headers and is kept out of errors. `history` is the items that
        a `previous_response_id` stands for. `edited` is what `edit` returned for this body; `on_request` is then not
        run again. `mends` are what `Exchange.mend` made of earlier refusals.
        """
        try:
            intake = Intake(self._context(), body, path, headers, history)
            if edited is None and self._hooks.on_request:
                edited = intake.read_for_hooks()
                for hook in self._hooks.on_request:
                    check_edit(hook(edited), edited)
            request, search = intake.prepare(edited, model, api_key, mends, self._hooks, self._search_rounds)
            if self._strict:
                _refuse_losses(intake.context.log)
        except RequestError as error:
            self._add_body(error)
            raise
        return Exchange(intake.context, intake.path, request, self._on_terminal, self._hooks, search)

    async def edit(
        self,
        body: RequestBody,
        *,
        path: str | None = None,
        headers: Mapping[str, str] | None = None,
        history: Sequence[Json] | None = None,
    ) -> Request | None:
        """Run `on_request`, which may be a coroutine here. Any bridge for this client can `begin` with the result."""
        if not self._hooks.on_request:
            return None
        try:
            request = Intake(self._context(), body, path, headers, history).read_for_hooks()
            for hook in self._hooks.on_request:
                result = hook(request)
                check_edit(await result if isinstance(result, Awaitable) else result, request)
        except RequestError as error:
            self._add_body(error)
            raise
        return request

    def begin_without_request(self, *, model: str = "", streaming: bool = True) -> Exchange[Event]:
        """An exchange for a reply whose request was sent by other means. Every tool comes back as a function."""
        context = self._context()
        context.profile, context.model, context.upstream_model = self._profile.for_model(model), model, model
        context.streaming = streaming
        context.forwards = can_forward(context.profile, self._client) and not self._hooks.see_reply
        return Exchange(context, CLIENTS[self._client].path, None, self._on_terminal, self._hooks)

    def _context(self) -> Context:
        client = CLIENTS[self._client]
        return Context(
            profile=self._profile,
            client=self._client,
            target=client.usual_target,
            framing=client.usual_target.framing or client.framing,
            limits=self._limits,
            log=Diagnostics(),
            clock=self._clock,
            began=self._clock(),
            response_id=ID_MARK + self._ids(),
            strict=self._strict,
            draws=client.draws,
        )

    def _add_body(self, error: RequestError) -> None:
        error.body = dumps(CLIENTS[self._client].error_body(error))


def _refuse_losses(log: Diagnostics) -> None:
    if loss := next((found for found in log if found.action != "repaired"), None):
        message = f"strict mode refuses to lose this: {loss.message}."
        raise RequestError(message, code="lossy_request", path=loss.path)


bridge_for: Callable[..., Bridge[Any]] = Bridge
"""`Bridge`, for our own code, whose protocols' names come from the registry and so are not literals."""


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
    body: RequestBody, *, client: str, upstream: Literal["gemini-api"], strict: bool = ...
) -> "AdaptedRequest[types.GeminiRequest]": ...
@overload
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Literal["converse"], strict: bool = ...
) -> "AdaptedRequest[types.ConverseRequest]": ...
@overload
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Profile | str, strict: bool = ...
) -> "AdaptedRequest[types.UpstreamRequest]": ...
def rewrite_request(
    body: RequestBody, *, client: str, upstream: Profile | str, strict: bool = False
) -> AdaptedRequest[Any]:
    """Translate a request alone, or raise `RequestError`."""
    return bridge_for(client, upstream, strict=strict).begin(body).request
