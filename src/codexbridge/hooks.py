"""What an embedder's hooks get, and what they return."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeAlias

from msgspec import Struct

from .errors import BridgeError, UpstreamError
from .request.model import Request, ToolKind


class TextFilter(Protocol):
    """Rewrites one block of the model's text, refusal or reasoning, as it streams."""

    def feed(self, text: str, /) -> str:
        """Take a fragment, and return what the client may see now. The rest can be kept for later."""

    def close(self) -> str:
        """The block is over. Return what was kept. It is not called if the reply broke off."""


class ToolCall(Struct):
    """A whole call, of which the client has seen nothing yet. An `on_call` hook may change it."""

    name: str
    """The tool's name, as the client declared it."""
    arguments: dict[str, Any]
    """Parsed. A custom tool's text is under `"input"`."""
    id: str = ""
    namespace: str | None = None
    kind: ToolKind = "function"

    def fail(self, message: str, *, code: str = "call_refused") -> UpstreamError:
        """Return this from the hook to end the turn with `message`. The client then gets none of the turn's calls."""
        return UpstreamError(message, code=code, status=400, fault="host")  # clients do not retry a 400


Verdict: TypeAlias = ToolCall | UpstreamError | None
RequestHook: TypeAlias = Callable[[Request], Awaitable[None] | None]
CallHook: TypeAlias = Callable[[ToolCall], Awaitable[Verdict] | Verdict]


class Hooks(Struct, frozen=True):
    """Each kind runs in the order given."""

    on_request: tuple[RequestHook, ...] = ()
    text_filters: tuple[Callable[[], TextFilter], ...] = ()
    on_call: tuple[CallHook, ...] = ()

    @property
    def see_reply(self) -> bool:
        return bool(self.text_filters or self.on_call)

    def joined(
        self, on_request: RequestHook | None, text_filter: Callable[[], TextFilter] | None, on_call: CallHook | None
    ) -> "Hooks":
        if on_request is None and text_filter is None and on_call is None:
            return self
        return Hooks(
            self.on_request if on_request is None else (*self.on_request, on_request),
            self.text_filters if text_filter is None else (*self.text_filters, text_filter),
            self.on_call if on_call is None else (*self.on_call, on_call),
        )


def refuse_coroutine(result: object) -> None:
    """Going on without awaiting it would send the request unedited."""
    if isinstance(result, Awaitable):
        if isinstance(result, Coroutine):
            result.close()
        message = "on_request is a coroutine: await bridge.edit(body), and pass its result to begin as `edited`."
        raise BridgeError(message, code="bridge.hook.invalid", path="on_request")


def hook_failed(name: str, fault: BaseException) -> UpstreamError:
    """The client is not told what the exception says, as that may quote what the hook was to hide."""
    error = UpstreamError(
        f"The {name} hook raised {type(fault).__name__}.", code="hook_failed", status=500, fault="host"
    )
    error.__cause__ = fault
    return error
