"""What one request asks for, which candidates are to get it, and in what form."""

import re
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct, json

from ..errors import RequestError, UpstreamError
from ..exchange import Exchange
from ..profile import Profile
from ..protocols import RULES
from ..protocols.outbound import can_forward
from ..store import Conversations, PendingTurn
from ..support.codec import Json
from ._affinity import conversation_mark, preferred_order
from ._candidate import Candidate
from ._incoming import Incoming
from ._options import Options
from ._relay import Relay
from ._runtime import Runtime

_LONGEST_REST_SECONDS = 3600
_NOT_ABOUT_THE_MODEL = (401, 402, 408, 429)
_STATE = re.compile(rb'(?:encrypted_content|ignature|reasoning_details|redacted_thinking)"')


class _Named(Struct):
    model: str = ""


class Plan:
    """`make` fills it in. What it has learnt before a refusal stays, for the record."""

    def __init__(self, relay: Relay, runtime: Runtime, incoming: Incoming, options: Options) -> None:
        self._relay, self._runtime, self._incoming, self._options = relay, runtime, incoming, options
        self.data = b""
        self.model = self.route = ""
        self.turn = PendingTurn(b"")  # one that saves nothing
        self.waiting: list[Candidate] = []
        """The candidates that have yet to be tried, best first."""
        self._home: Profile | None = None

    async def make(self, data: bytes) -> None:
        self.data, runtime = data, self._runtime
        self.model = await runtime.compute(len(data), self._model_named)
        self.route = self._relay._router.route(self.model, self._options.get("models"))
        if admit := self._options.get("admit"):
            await runtime.settle(admit(self.route))
        self.turn = await self._resolve()
        candidates = self._relay.routes[self.route]
        self.waiting = await self._ordered(candidates) if len(candidates) > 1 else list(candidates)

    async def begin(self, candidate: Candidate) -> Exchange[Any]:
        """Raises `RequestError` if this candidate cannot take the request."""
        incoming, key, profile = self._incoming, candidate.api_key, candidate.profile
        if incoming.client.draws and not RULES[profile.protocol].draws:
            raise RequestError("The Images API needs a Responses upstream.", code="unsupported_route", status=404)
        key = await self._runtime.run_blocking(key) if callable(key) else key
        if self._home is not None and self._home.issuer != profile.issuer and can_forward(profile, incoming.protocol):
            # Forwarded reasoning state has no label, so it is taken to be the first choice's. Any other provider's
            # traffic is translated, which withholds that state and labels its own.
            try:
                return await self._begin(candidate, _translating(candidate), key)
            except RequestError:
                if _STATE.search(self.data):
                    raise
        return await self._begin(candidate, profile, key)

    async def give_up(self, candidate: Candidate, error: UpstreamError) -> None:
        """Take note of a failure, and keep waiting only those candidates that could do better."""
        if error.code == "context_length_exceeded" and (window := candidate.window_for(self.model)):
            self.waiting = [each for each in self.waiting if (each.window_for(self.model) or 0) > window]
        elif error.fault != "provider":
            self.waiting = []
        elif self._counts_against(candidate, error):
            rest = self._relay.cooldown if error.retry_after is None else min(error.retry_after, _LONGEST_REST_SECONDS)
            await self._runtime.settle(self._relay.cooldowns.rest(candidate.key, rest))

    def parsed(self) -> Json:
        return self._incoming.client.parse(self.data, self._incoming.headers, self._relay.limits)[1]

    def _counts_against(self, candidate: Candidate, error: UpstreamError) -> bool:
        """A model or an API that one client asks for in vain must not send the others elsewhere."""
        is_clients_choice = ("*" in self.route and not candidate.model) or self._incoming.target.operation != "generate"
        return error.status >= 500 or error.status in _NOT_ABOUT_THE_MODEL or not is_clients_choice

    def _model_named(self) -> str:
        """Skims the body where it can, since the bridge is about to parse it in full."""
        if self._incoming.target.model is not None:
            return self._incoming.target.model
        try:
            return json.decode(self.data, type=_Named).model
        except (ValueError, RecursionError):
            return str(self.parsed().get("model") or "")

    async def _resolve(self) -> PendingTurn:
        data, owner = self.data, self._options.get("owner")
        has_turns = self._incoming.client.with_history is not None
        if not (has_turns and await self._runtime.compute(len(data), Conversations.uses_store, data)):
            return PendingTurn(data)
        if owner is None:
            empty = Conversations(limits=self._relay.limits)  # holds no turn, and so refuses every id
            await self._runtime.compute(len(data), empty.resolve, data)
            return PendingTurn(data)
        resolve = partial(self._relay.conversations.resolve, pass_unknown=self._options.get("sole_owner", False))
        return await self._runtime.run_blocking(resolve, data, owner)

    async def _ordered(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that failed lately go last, and not away: a poor chance beats a sure refusal."""
        if any(each.weight for each in candidates):
            candidates = preferred_order(candidates, await self._runtime.compute(len(self.data), self._mark))
        profiles = (each.profile for each in candidates)
        self._home = next((each for each in profiles if can_forward(each, self._incoming.protocol)), None)
        rests: list[float] = await self._runtime.settle(self._relay.cooldowns.remaining([c.key for c in candidates]))
        return sorted(candidates, key=dict(zip(candidates, rests, strict=True)).__getitem__)

    def _mark(self) -> bytes:
        body = self.parsed()
        own: Any = next((body[key] for key in self._incoming.client.conversation_keys if key in body), [])
        return conversation_mark(body, [*(self.turn.history or []), *(own if isinstance(own, list) else [own])])

    async def _begin(self, candidate: Candidate, profile: Profile, api_key: str | None) -> Exchange[Any]:
        incoming, turn = self._incoming, self.turn
        begin = partial(
            self._relay._bridge(incoming.protocol, profile).begin,
            turn.body,
            path=f"{incoming.path}?{incoming.query}",
            headers=incoming.headers,
            model=None if candidate.model == self.model else candidate.model,
            api_key=api_key,
            history=turn.history,
        )
        # A stored history may be of any size.
        return await (
            self._runtime.run_blocking(begin) if turn.history else self._runtime.compute(len(self.data), begin)
        )


@lru_cache(64)
def _translating(candidate: Candidate) -> Profile:
    return candidate.profile.derive(repair=True)
