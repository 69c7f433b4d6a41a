"""The exchange loop: send, fail over before the first output, translate under timers, save, end, record."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import partial
from time import monotonic
from typing import Any

from ..codec import Json, dumps
from ..errors import RequestError, UpstreamError
from ..exchange import JSON_HEADERS, SSE_HEADERS, Exchange, ExchangeRecord, Reply
from ..protocols import CLIENTS
from ..sse import too_large
from ..store import PendingTurn
from ..stream.timers import Timers, timed_out
from ..stream.translator import Stream
from ..tokens import estimate_tokens
from ._http import IO
from ._links import Link, Refusal, advance, linger
from ._models import describe_models
from ._relay import Relay, RequestRecord
from ._routing import Candidate, model_named_in

CLIENT_LEFT = 499  # nginx's status for it
# By their ends, since hosts and SDKs put anything in front.
_PROTOCOL_AT = {
    "/responses": "responses",
    "/responses/compact": "responses",
    "/chat/completions": "chat",
    "/messages": "messages",
    "/messages/count_tokens": "messages",
    "/images/generations": "images",
    "/images/edits": "images",
}


class Call:
    """One client request. `start` gives the reply; if `streaming`, `read` gives the rest of its body. Always `close`.

    Turns are stored only under an `owner`. Unless that is the `sole_owner`, an id that is not stored here is refused:
    the upstream, which sees one key, would let any owner continue another's conversation.
    """

    def __init__(
        self,
        relay: Relay,
        io: IO,
        method: str,
        target: str,
        headers: Mapping[str, str],
        owner: str | None,
        *,
        sole_owner: bool = False,
    ) -> None:
        self._relay, self._io, self._method, self._headers = relay, io, method, headers
        self._owner, self._sole_owner = owner, sole_owner
        path, _, self._query = target.partition("?")
        self._path = path.rstrip("/")
        self._turn = PendingTurn(b"")  # one that saves nothing
        self._route = next((route for route in _PROTOCOL_AT if self._path.endswith(route)), "")
        self._protocol = _PROTOCOL_AT.get(self._route) or ("messages" if "anthropic-version" in headers else "chat")
        self._began = self._attempt_began = monotonic()
        self._model = self._candidate = ""
        self._failovers: list[str] = []
        self._exchange: Exchange[Any] | None = None
        self._link: Link | None = None
        self._flow: tuple[Stream[bytes], Timers[bytes], Link] | None = None
        self._error: RequestError | UpstreamError | None = None  # one that is no fault of an upstream
        self._answered = self._closed = False
        self.timeouts = relay.timeouts
        self.observers: list[Callable[[RequestRecord], object]] = [relay.on_record] if relay.on_record else []

    @property
    def streaming(self) -> bool:
        return self._flow is not None

    async def start(self, data: bytes) -> Reply:
        try:
            relayed = self._method == "POST" and self._route
            reply = await self._relay_to_candidates(data) if relayed else _json(await self._look_up())
        except RequestError as error:
            reply = self.refuse(error)
        except Exception:
            self._error = UpstreamError("The host's code failed.", code="internal_error", status=500)
            raise
        self._answered = not self.streaming
        return reply

    async def read(self) -> bytes:
        """The next bytes for the client. The last call, after which `streaming` is false, may give none."""
        if self._flow is None:
            return b""
        stream, timers, link = self._flow
        if self._answered:
            rest, self._flow = await linger(link, stream.ending), None
            return stream.feed(rest)
        out = b""
        while stream.ending is None:
            if (out := await advance(stream, timers, link)) and stream.ending is None:
                return out
        saves = self._turn.saves and stream.ending.error is None
        if saves and out:
            return out  # only the terminal event waits for the store
        failure = await self._save(stream.body()) if saves else None
        self._answered = True
        return out + stream.close(failure)

    def refuse(self, error: RequestError | UpstreamError) -> Reply:
        self._error = error
        return Reply(error.status, dict(JSON_HEADERS), dumps(CLIENTS[self._protocol].error_body(error)))

    def abort(self, error: UpstreamError) -> bytes:
        """Hang up on the upstream at once. Returns the ending of a stream that has begun."""
        if self._answered:
            return b""
        flow, self._flow, self._error = self._flow, None, error
        if self._link is not None:
            self._link.abort(error)
        return flow[0].close(error) if flow else b""

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._error is None:
            self.abort(UpstreamError("The client left.", code="client_disconnected", status=CLIENT_LEFT))
        try:
            if self.observers:
                record = self._record()
                for observer in self.observers:
                    observer(record)
            if self._flow is not None:  # the client left as soon as it had its ending, as Codex does
                await self.read()
        finally:
            if self._link is not None:
                await self._link.close()

    async def _look_up(self) -> Json:
        """The APIs that need no upstream."""
        collection, _, name = self._path.rpartition("/")
        conversations = self._relay.conversations
        if self._method in ("GET", "DELETE") and collection.endswith("/responses") and self._owner is not None:
            action = conversations.get if self._method == "GET" else conversations.delete
            found: Json = await self._io.run_blocking(action, name, self._owner)
            return found
        if self._method == "GET" and (asked := re.search(r"/models(?:/(.+))?$", self._path)):
            return describe_models(self._relay._router, asked[1], self._protocol, self._query)
        raise RequestError(f"There is no {self._method} API at this path.", code="unknown_route", status=404)

    async def _relay_to_candidates(self, data: bytes) -> Reply:
        router, conversations = self._relay._router, self._relay.conversations
        form_type = self._headers.get("content-type", "") if self._protocol == "images" else ""
        self._model = model_named_in(data, self._relay.limits, form_type)
        candidates = router.candidates(self._model)
        if self._protocol == "images":
            candidates = [each for each in candidates if each.profile.protocol == "responses"]
        turn = PendingTurn(data)
        if self._protocol == "responses" and self._owner is not None and conversations.uses_store(data):
            resolve = partial(conversations.resolve, pass_unknown=self._sole_owner)
            self._turn = turn = await self._io.run_blocking(resolve, data, self._owner)
        for place, candidate in enumerate(candidates, 1):
            is_last = place == len(candidates)
            self._candidate, self._attempt_began = candidate.name, monotonic()
            try:
                self._exchange = exchange = await self._begin(candidate, turn)
            except RequestError as refusal:
                if (refusal.code, self._route) != ("unsupported_route", "/messages/count_tokens"):
                    raise
                self._exchange = None
                return _json({"input_tokens": estimate_tokens(data, limits=self._relay.limits)})
            silence = self.timeouts.idle if exchange.streaming else self.timeouts.whole_reply
            self._link = link = self._io.send(exchange.request, silence)
            reply = await (
                self._first_output(exchange, link, is_last) if exchange.streaming else self._whole(exchange, link)
            )
            error = exchange.ending.error if exchange.ending and not self.streaming else None
            if error is None or error.code == "store_failed" or not router.blame(candidate, error) or is_last:
                return reply
            self._failovers.append(f"{candidate.name}:{error.code}")
            await link.close()
        raise RequestError("The Images API needs a Responses upstream.", code="unsupported_route", status=404)

    async def _begin(self, candidate: Candidate, turn: PendingTurn) -> Exchange[Any]:
        key = await self._io.run_blocking(candidate.api_key) if callable(candidate.api_key) else candidate.api_key
        bridge = self._relay._bridge(self._protocol, candidate.profile)
        model = None if candidate.model == self._model else candidate.model
        path = "/v1" + self._route
        return bridge.begin(turn.body, path=path, headers=self._headers, model=model, api_key=key, history=turn.history)

    async def _first_output(self, exchange: Exchange[Any], link: Link, is_last: bool) -> Reply:
        """Hold the reply back until the model answers, so that a failure can still fail over or have its own status."""
        stream, held = exchange.stream(hold_ending=True), bytearray()
        timers = Timers(stream, monotonic(), self.timeouts, keepalive_before_output=is_last)
        link.punctual = self.timeouts.first_output < self.timeouts.idle
        while not (stream.has_output or stream.ending or timers.kept_alive):
            held += await advance(stream, timers, link)
        link.punctual = False
        if stream.ending and stream.ending.error and not stream.has_output:
            return _failure(exchange, stream.ending.error)
        self._flow = stream, timers, link
        return Reply(200, dict(SSE_HEADERS), bytes(held))

    async def _whole(self, exchange: Exchange[Any], link: Link) -> Reply:
        limits, seconds, body = self._relay.limits, self.timeouts.whole_reply, bytearray()
        limit = limits.stream_bytes if exchange.request.json.get("stream") else limits.event_bytes
        deadline = monotonic() + seconds
        try:
            while (chunk := await link.read(deadline)) != b"":
                body += chunk or b""
                if len(body) > limit:
                    raise too_large(limit, "A reply")
                if monotonic() >= deadline:
                    raise timed_out("no whole reply", seconds)
        except UpstreamError as error:
            return _failure(exchange, error)
        reply = exchange.reply(200, bytes(body))
        failure = await self._save(reply.body) if self._turn.saves and reply.status == 200 else None
        return reply if failure is None else exchange.fail(failure)

    async def _save(self, response: Json | bytes) -> UpstreamError | None:
        try:
            await self._io.run_blocking(self._relay.conversations.save, self._turn, response)
        except UpstreamError as error:
            return error
        return None

    def _record(self) -> RequestRecord:
        if self._exchange is None:
            known = ExchangeRecord(self._path, "", "", "", 200, "completed", None, None, None, 0, ())
        else:
            known = self._exchange.record
        first = known.first_output_seconds
        record = replace(
            RequestRecord(**{field.name: getattr(known, field.name) for field in fields(known)}),
            failovers=tuple(self._failovers),
            path=known.path[:200],
            candidate=self._candidate,
            model=self._model[:200],
            first_output_seconds=None if first is None else first + self._attempt_began - self._began,
            duration_seconds=monotonic() - self._began,
        )
        if (error := self._error) is None:
            return record
        outcome = "refused" if isinstance(error, RequestError) else "failed"
        outcome = "abandoned" if error.status == CLIENT_LEFT else outcome
        return replace(record, status=error.status, outcome=outcome, error=error.code)


def _json(body: Json) -> Reply:
    return Reply(200, dict(JSON_HEADERS), dumps(body))


def _failure(exchange: Exchange[Any], error: UpstreamError) -> Reply:
    return exchange.reply(*error.answer) if isinstance(error, Refusal) else exchange.fail(error)


def keys_in(headers: Mapping[str, str]) -> list[str]:
    """The keys that a client shows. Claude Code may send both headers."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return [key for key in (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key")) if key]
