"""Translating a stream that the host has opened itself, with an SDK or an HTTP client."""

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from contextlib import aclosing
from inspect import isawaitable
from math import inf
from typing import Any, Literal, TypeVar, overload

from .. import types
from ..bridge import Bridge
from ..errors import BridgeError
from ..exchange import Exchange
from ..framing.sse import encode_sse
from ..profile import Profile
from ..protocols import UPSTREAMS
from ..stream.driver import Out, Stream
from ..stream.timers import DEFAULT_TIMEOUTS, Timeouts
from ..support.codec import dumps_text
from ..support.upstream_errors import read_error
from ._flow import Flow
from ._incoming import Incoming
from ._links import AsyncLink, run_sync

Event = TypeVar("Event")
_NO_TIMERS = Timeouts(idle=inf, keepalive=inf)


async def pace(
    stream: Stream[Out], chunks: AsyncIterable[bytes], timeouts: Timeouts = DEFAULT_TIMEOUTS
) -> AsyncGenerator[Out, None]:
    """Feed `chunks` to `stream` under the timers, and yield its output to the end. Closing it closes `chunks`."""
    flow = Flow(stream, link := AsyncLink(chunks), timeouts)
    try:
        while stream.ending is None:
            if out := await flow.advance():
                yield out
        if out := stream.close():
            yield out
        if out := await flow.linger():
            yield out
    finally:
        await link.close()


@overload
def wrap_sse(
    source: AsyncIterable[Any], to: str | Bridge[Any] | Exchange[Any], *, timeouts: Timeouts = ...
) -> AsyncGenerator[bytes, None]: ...
@overload
def wrap_sse(source: Iterable[Any], to: str | Bridge[Any] | Exchange[Any]) -> Generator[bytes, None, None]: ...
def wrap_sse(source: Any, to: str | Bridge[Any] | Exchange[Any], *, timeouts: Timeouts = DEFAULT_TIMEOUTS) -> Any:
    """An SDK's unread stream, as SSE bytes of another protocol. An async one gets keepalives and time-outs too.

    `to` is the client's protocol, a `Bridge`, or the `Exchange` whose request was sent, which restores custom and
    namespaced tools. With either of the last two, `source` may be any iterable of the SDK's events.
    A cut stream or an SDK's error becomes a failure ending, and leaving early closes `source`.
    """
    return _wrap(source, _exchange(source, to).stream(), timeouts)


@overload
def wrap_events(source: AsyncIterable[Any], to: Bridge[Event] | Exchange[Event]) -> AsyncGenerator[Event, None]: ...
@overload
def wrap_events(source: AsyncIterable[Any], to: Literal["responses"]) -> AsyncGenerator[types.ResponsesEvent, None]: ...
@overload
def wrap_events(source: AsyncIterable[Any], to: Literal["chat"]) -> AsyncGenerator[types.ChatEvent, None]: ...
@overload
def wrap_events(source: AsyncIterable[Any], to: Literal["messages"]) -> AsyncGenerator[types.MessagesEvent, None]: ...
@overload
def wrap_events(source: Iterable[Any], to: Bridge[Event] | Exchange[Event]) -> Generator[Event, None, None]: ...
@overload
def wrap_events(source: Iterable[Any], to: Literal["responses"]) -> Generator[types.ResponsesEvent, None, None]: ...
@overload
def wrap_events(source: Iterable[Any], to: Literal["chat"]) -> Generator[types.ChatEvent, None, None]: ...
@overload
def wrap_events(source: Iterable[Any], to: Literal["messages"]) -> Generator[types.MessagesEvent, None, None]: ...
def wrap_events(source: Any, to: str | Bridge[Any] | Exchange[Any]) -> Any:
    """As `wrap_sse`, but it yields the other protocol's events as typed dicts, and the time-outs are the SDK's own."""
    return _wrap(source, _exchange(source, to).events(), _NO_TIMERS)


def _exchange(source: Any, to: str | Bridge[Any] | Exchange[Any]) -> Exchange[Any]:
    response = _response_of(source)
    if not isinstance(source, Iterable | AsyncIterable) or hasattr(source, "model_dump"):
        message = f"A {type(source).__name__} is not a stream: pass stream=True to the SDK, and await an async call."
        raise BridgeError(message, code="bridge.source.invalid")
    if response is not None and response.is_stream_consumed and not hasattr(response, "_content"):
        raise BridgeError("The SDK's stream has been read from already.", code="bridge.source.invalid")
    if isinstance(to, str):
        path = "" if response is None else response.request.url.path
        spoken = Incoming("POST", path, "", {})
        if not spoken.is_relayed or spoken.protocol not in UPSTREAMS:
            raise BridgeError("The source's protocol is unknown: pass a Bridge.", code="bridge.source.invalid")
        to = Bridge(to, Profile(name=spoken.protocol, protocol=spoken.protocol))
    return to.begin_without_request() if isinstance(to, Bridge) else to


def _response_of(source: Any) -> Any:
    """The SDK's iterator hides `[DONE]` and costs more than the translation, so its HTTP response is read instead."""
    return getattr(source, "response", None) or getattr(source, "_response", None)  # the second is `stream()`'s


def _wrap(source: Any, stream: Stream[Any], timeouts: Timeouts) -> Any:
    """Closing a generator that has not begun runs none of its code, so each is first taken to a blank yield."""
    if isinstance(source, AsyncIterable):
        run_sync((async_wrapper := _drive_async(source, stream, timeouts)).asend(None))
        return async_wrapper
    next(wrapper := _drive(source, stream))
    return wrapper


def _drive(source: Iterable[Any], stream: Stream[Any]) -> Generator[Any, None, None]:
    response, cause = _response_of(source), None
    try:
        yield None
        for chunk in map(_frame, source) if response is None else response.iter_bytes():
            yield from _pieces(stream.feed(chunk))
            if stream.ending is not None and (stream.ending.error or b"[DONE]" in chunk):  # where the SDKs stop
                break
    except Exception as fault:
        cause = _cause(fault)
    finally:
        if hasattr(source, "close"):
            source.close()
    yield from _pieces(stream.close(cause))


async def _drive_async(
    source: AsyncIterable[Any], stream: Stream[Any], timeouts: Timeouts
) -> AsyncGenerator[Any, None]:
    try:
        yield None
    except GeneratorExit:
        await _close(source)
        raise
    async with aclosing(pace(stream, _async_bytes(source), timeouts)) as outputs:
        async for out in outputs:
            for piece in _pieces(out):
                yield piece


async def _async_bytes(source: AsyncIterable[Any]) -> AsyncGenerator[bytes, None]:
    response = _response_of(source)
    chunks = (_frame(event) async for event in source) if response is None else response.aiter_bytes()
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
    except Exception as fault:
        raise _cause(fault) from fault.__cause__
    finally:
        await _close(source)


async def _close(source: object) -> None:
    close = getattr(source, "aclose", None) or getattr(source, "close", None)
    if close and isawaitable(closing := close()):
        await closing


def _pieces(out: bytes | list[Any]) -> list[Any]:
    return out if isinstance(out, list) else [out] if out else []


def _frame(event: Any) -> bytes:
    wire = (
        event.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        if hasattr(event, "model_dump")
        else event
    )
    return encode_sse(dumps_text(wire), event=wire.get("type"))


def _cause(fault: Exception) -> Exception:
    """An SDK's `APIError` holds the provider's own error."""
    body = getattr(fault, "body", None)
    return read_error(body) if body and isinstance(body, dict) else fault
