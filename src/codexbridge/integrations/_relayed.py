"""The exchange loop: send, fail over before the first output, translate under timers, save, end, record."""

from collections.abc import Callable
from dataclasses import fields, replace
from enum import Enum, auto
from functools import partial
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from ..errors import RequestError, UpstreamError
from ..exchange import JSON_HEADERS, Exchange
from ..protocols import RULES
from ..records import ExchangeRecord, Reply
from ..store import Conversations, PendingTurn
from ..stream.timers import Timeouts
from ..support.codec import Json, dumps
from ..tokens import estimate_tokens
from ._flow import Flow, failure_reply, read_whole
from ._http import IO
from ._incoming import Incoming
from ._links import Link
from ._models import describe_models
from ._relay import Relay, RequestRecord
from ._routing import Candidate, model_named_in

CLIENT_LEFT = 499  # nginx's status for it
_LONGEST_LOGGED_NAME = 200


class _Phase(Enum):
    WAITING = auto()
    STREAMING = auto()
    LINGERING = auto()  # the client has its ending, but the upstream's body may have a little left
    ANSWERED = auto()
    CLOSED = auto()


class _Attempt(NamedTuple):
    candidate: Candidate
    exchange: Exchange[Any]
    link: Link
    began: float


class RelayedRequest:
    """One client request. `start` gives the reply; if `streaming`, `read` gives the rest of its body. Always `close`.

    Turns are stored only under an `owner`. Unless that is the `sole_owner`, an id that is not stored here is refused:
    the upstream, which sees one key, would let any owner continue another's conversation.
    """

    _flow: Flow[bytes]  # from the STREAMING phase on

    def __init__(
        self,
        relay: Relay,
        io: IO,
        incoming: Incoming,
        owner: str | None,
        *,
        sole_owner: bool = False,
        timeouts: Timeouts | None = None,
        on_record: Callable[[RequestRecord], object] | None = None,
    ) -> None:
        self.relay, self.incoming = relay, incoming
        self._io, self._owner, self._sole_owner = io, owner or "", sole_owner
        self._conversations = None if owner is None else relay.conversations
        self._timeouts = timeouts or relay.timeouts
        self._observers = [observer for observer in (on_record, relay.on_record) if observer]
        self._phase, self._began, self._model = _Phase.WAITING, monotonic(), ""
        self._turn = PendingTurn(b"")  # one that saves nothing
        self._attempts: list[_Attempt] = []
        self._error: RequestError | UpstreamError | None = None  # one that is no fault of an upstream

    @property
    def streaming(self) -> bool:
        return self._phase is _Phase.STREAMING or self._phase is _Phase.LINGERING

    async def start(self, data: bytes) -> Reply:
        try:
            reply = await self._relay(data) if self.incoming.is_relayed else _json(await self._look_up())
        except RequestError as error:
            return self.refuse(error)
        except Exception:
            self.abort(UpstreamError("The host's code failed.", code="internal_error", status=500))
            raise
        if not self.streaming:
            self._phase = _Phase.ANSWERED
        return reply

    async def read(self) -> bytes:
        """The next bytes for the client. The last call, after which `streaming` is false, may give none."""
        flow, stream, out = self._flow, self._flow.stream, b""
        if self._phase is _Phase.LINGERING:
            self._phase = _Phase.ANSWERED
            return await flow.linger()
        while stream.ending is None:
            if (out := await flow.advance()) and stream.ending is None:
                return out
        if error := flow.early_error:  # after a keepalive it is too late to fail over, but the client's retry can
            self.relay._router.blame(self._attempts[-1].candidate, error)
        saves = self._turn.saves and stream.ending.error is None
        if saves and out:
            return out  # only the terminal event waits for the store
        failure = await self._save(stream.body()) if saves else None
        if self._phase is _Phase.STREAMING:  # unless another thread has closed the call meanwhile
            self._phase = _Phase.LINGERING
        return out + stream.close(failure)

    def refuse(self, error: RequestError | UpstreamError) -> Reply:
        self._phase, self._error = _Phase.ANSWERED, error
        return Reply(error.status, dict(JSON_HEADERS), dumps(self.incoming.client.error_body(error)))

    def abort(self, error: UpstreamError) -> bytes:
        """Hang up on the upstream at once. Returns the ending of a stream that has begun."""
        if (phase := self._phase) not in (_Phase.WAITING, _Phase.STREAMING):
            return b""
        self._phase, self._error = _Phase.ANSWERED, error
        ending = self._flow.stream.close(error) if phase is _Phase.STREAMING else b""
        for attempt in self._attempts:
            attempt.link.abort(error)
        return ending

    async def close(self) -> None:
        self.abort(UpstreamError("The client left.", code="client_disconnected", status=CLIENT_LEFT))
        phase, self._phase = self._phase, _Phase.CLOSED
        if phase is _Phase.CLOSED:
            return
        try:
            if self._observers:
                record = self._record()
                for observer in self._observers:
                    observer(record)
            if phase is _Phase.LINGERING:  # the client left as soon as it had its ending, as Codex does
                await self._flow.linger()
        finally:
            if self._attempts:
                await self._attempts[-1].link.close()

    async def _look_up(self) -> Json:
        """The APIs that need no upstream."""
        method, target, conversations = self.incoming.method, self.incoming.target, self._conversations
        if target.operation in ("get_turn", "delete_turn") and conversations:
            action = conversations.get if target.operation == "get_turn" else conversations.delete
            found: Json = await self._io.run_blocking(action, target.resource, self._owner)
            return found
        if models := describe_models(self.relay._router, self.incoming):
            return models
        raise RequestError(f"There is no {method} API at this path.", code="unknown_route", status=404)

    async def _relay(self, data: bytes) -> Reply:
        incoming, router = self.incoming, self.relay._router
        self._model = model_named_in(data, incoming, self.relay.limits)
        candidates = router.candidates(self._model)
        self._turn = turn = await self._resolve(data)
        reply, refusals = None, []
        for place, candidate in enumerate(candidates, 1):
            try:
                exchange = await self._begin(candidate, turn)
            except RequestError as refusal:  # another candidate may have what this one lacks
                count_reply = incoming.client.count_reply
                if count_reply and (refusal.code, incoming.target.operation) == ("unsupported_route", "count_tokens"):
                    tokens = estimate_tokens(data, limits=self.relay.limits, protocol=incoming.protocol)
                    return _json(count_reply(tokens))
                refusals.append(refusal)
                continue
            reply = await self._attempt(candidate, exchange, is_last=place == len(candidates))
            if self.streaming:
                return reply
            await self._attempts[-1].link.close()
            if not (error := exchange.ending.error if exchange.ending else None):
                failure = await self._save(reply.body) if turn.saves else None
                return reply if failure is None else exchange.fail(failure)
            if not router.blame(candidate, error):
                break
        if reply is None:
            raise next((each for each in refusals if each.code != "unsupported_route"), refusals[0])
        return reply

    async def _resolve(self, data: bytes) -> PendingTurn:
        if self.incoming.client.with_history is None or not Conversations.uses_store(data):
            return PendingTurn(data)
        if self._conversations is None:
            Conversations(limits=self.relay.limits).resolve(data)  # holds no turn, and so refuses every id
            return PendingTurn(data)
        resolve = partial(self._conversations.resolve, pass_unknown=self._sole_owner)
        turn: PendingTurn = await self._io.run_blocking(resolve, data, self._owner)
        return turn

    async def _begin(self, candidate: Candidate, turn: PendingTurn) -> Exchange[Any]:
        incoming, key = self.incoming, candidate.api_key
        if incoming.client.draws and not RULES[candidate.profile.protocol].draws:
            raise RequestError("The Images API needs a Responses upstream.", code="unsupported_route", status=404)
        return self.relay._bridge(incoming.protocol, candidate.profile).begin(
            turn.body,
            path=f"{incoming.path}?{incoming.query}",
            headers=incoming.headers,
            model=None if candidate.model == self._model else candidate.model,
            api_key=await self._io.run_blocking(key) if callable(key) else key,
            history=turn.history,
        )

    async def _attempt(self, candidate: Candidate, exchange: Exchange[Any], *, is_last: bool) -> Reply:
        timeouts = self._timeouts
        silence = timeouts.idle if exchange.streaming else timeouts.whole_reply
        first_silence = min(silence, timeouts.first_output) if exchange.streaming else silence
        link = self._io.send(exchange.request, first_silence, silence)
        self._attempts.append(_Attempt(candidate, exchange, link, monotonic()))
        if not exchange.streaming:
            return await read_whole(exchange, link, self.relay.limits, timeouts.whole_reply)
        # A keepalive commits us to this candidate, so it is put off only where a limit was set for giving one up.
        may_commit = is_last or timeouts.first_output == inf
        flow = Flow(exchange.stream(hold_ending=True), link, timeouts, keepalive_before_output=may_commit)
        opening = await flow.opening()
        if error := flow.early_error:
            return failure_reply(exchange, error)
        self._phase, self._flow = _Phase.STREAMING, flow
        return Reply(200, exchange.stream_headers, opening)

    async def _save(self, response: Json | bytes) -> UpstreamError | None:
        try:
            await self._io.run_blocking(self.relay.conversations.save, self._turn, response)
        except UpstreamError as error:
            return error
        return None

    def _record(self) -> RequestRecord:
        known = ExchangeRecord(self.incoming.path, "", "", "", 200, "completed", None, None, None, 0, ())
        if self._attempts:
            candidate, exchange, _, began = self._attempts[-1]
            known = replace(exchange.record, candidate=candidate.name)
            if known.first_output_seconds is not None:
                known = replace(known, first_output_seconds=known.first_output_seconds + began - self._began)
        record = replace(
            RequestRecord(**{field.name: getattr(known, field.name) for field in fields(known)}),
            path=self.incoming.path[:_LONGEST_LOGGED_NAME],
            model=self._model[:_LONGEST_LOGGED_NAME],
            duration_seconds=monotonic() - self._began,
            failovers=tuple(f"{each.candidate.name}:{each.exchange.record.error}" for each in self._attempts[:-1]),
        )
        if (error := self._error) is None:
            return record
        outcome = "refused" if isinstance(error, RequestError) else "failed"
        outcome = "abandoned" if error.status == CLIENT_LEFT else outcome
        return replace(record, status=error.status, outcome=outcome, error=error.code)


def _json(body: Json) -> Reply:
    return Reply(200, dict(JSON_HEADERS), dumps(body))
