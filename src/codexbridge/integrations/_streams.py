"""Translating a stream that the host has opened itself, with an SDK or an HTTP client."""

from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from contextlib import aclosing, closing
from inspect import isawaitable
from math import inf
from time import monotonic
from typing import Any, Literal, TypeVar, overload

from .. import types
from ..bridge import Bridge
from ..codec import dumps_text
from ..errors import BridgeError
from ..exchange import Exchange
from ..protocols import UPSTREAMS
from ..sse import encode_sse
from ..stream.timers import DEFAULT_TIMEOUTS, Timeouts, Timers
from ..stream.translator import Out, Stream
from ..upstream_errors import read_error
from ._links import AsyncLink, advance, linger

Event = TypeVar("Event")
_NO_TIMERS = Timeouts(idle=inf, keepalive=inf)


async def pace(
    stream: Stream[Out], chunks: AsyncIterable[bytes], timeouts: Timeouts = DEFAULT_TIMEOUTS
) -> AsyncGenerator[Out, None]:
    """Feed `chunks` to `stream` under the timers, and yield its output to the end. Closing it closes `chunks`."""
    link, timers = AsyncLink(chunks), Timers(stream, monotonic(), timeouts)
    try:
        while stream.ending is None:
            if out := await advance(stream, timers, link):
                yield out
        if out := stream.close():
            yield out
        if out := stream.feed(await linger(link, stream.ending)):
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
    stream = _exchange(source, to).stream()
    return pace(stream, _async_bytes(source), timeouts) if isinstance(source, AsyncIterable) else _drive(stream, source)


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
    stream = _exchange(source, to).events()
    if isinstance(source, AsyncIterable):
        return _each_async(pace(stream, _async_bytes(source), _NO_TIMERS))
    return _each(_drive(stream, source))


def _exchange(source: Any, to: str | Bridge[Any] | Exchange[Any]) -> Exchange[Any]:
    response = _response_of(source)
    if not isinstance(source, Iterable | AsyncIterable) or hasattr(source, "model_dump"):
        message = f"A {type(source).__name__} is not a stream: pass stream=True to the SDK, and await an async call."
        raise BridgeError(message, code="bridge.source.invalid")
    if response is not None and response.is_stream_consumed and not hasattr(response, "_content"):
        raise BridgeError("The SDK's stream has been read from already.", code="bridge.source.invalid")
    if isinstance(to, str):
        path = "" if response is None else response.request.url.path
        spoken = next((name for name, side in UPSTREAMS.items() if path.endswith(side.path)), None)
        if spoken is None:
            raise BridgeError("The source's protocol is unknown: pass a Bridge.", code="bridge.source.invalid")
        to = Bridge(to, spoken)
    return to.begin_without_request() if isinstance(to, Bridge) else to


def _response_of(source: Any) -> Any:
    """The SDK's iterator hides `[DONE]` and costs more than the translation, so its HTTP response is read instead."""
    return getattr(source, "response", None) or getattr(source, "_response", None)  # the second is `stream()`'s


def _drive(stream: Stream[Out], source: Iterable[Any]) -> Generator[Out, None, None]:
    response, cause = _response_of(source), None
    try:
        for chunk in map(_frame, source) if response is None else response.iter_bytes():
            if out := stream.feed(chunk):
                yield out
            if stream.ending is not None and (stream.ending.error or b"[DONE]" in chunk):  # where the SDKs stop
                break
    except Exception as fault:
        cause = _cause(fault)
    finally:
        if hasattr(source, "close"):
            source.close()
    if out := stream.close(cause):
        yield out


async def _async_bytes(source: AsyncIterable[Any]) -> AsyncGenerator[bytes, None]:
    response = _response_of(source)
    try:
        async with aclosing(
            (_frame(event) async for event in source) if response is None else response.aiter_bytes()
        ) as chunks:
            async for chunk in chunks:
                yield chunk
    except Exception as fault:
        raise _cause(fault) from fault.__cause__
    finally:
        if (close := getattr(source, "aclose", None) or getattr(source, "close", None)) and isawaitable(
            closed := close()
        ):
            await closed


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


def _each(batches: Generator[list[Event], None, None]) -> Generator[Event, None, None]:
    with closing(batches):
        for batch in batches:
            yield from batch


async def _each_async(batches: AsyncGenerator[list[Event], None]) -> AsyncGenerator[Event, None]:
    async with aclosing(batches):
        async for batch in batches:
            for event in batch:
                yield event
