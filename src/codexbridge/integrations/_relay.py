"""What the transports, the Starlette helper and the gateway share: settings and state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..bridge import Bridge
from ..limits import DEFAULT_LIMITS, Limits
from ..records import ExchangeRecord
from ..store import Conversations
from ..stream.ending import TerminalHook
from ..stream.timers import DEFAULT_TIMEOUTS, Timeouts
from ._routing import Router, Upstreams


@dataclass(frozen=True, slots=True)
class RequestRecord(ExchangeRecord):
    """One client request, timed from its arrival. `failovers` has `candidate:error` for each one that was given up."""

    failovers: tuple[str, ...] = ()


class Relay:
    """Where requests go, and under what rules. Make one, and share it among requests and threads.

    `upstreams` is a `Candidate`, a profile or a profile's name; a list of them, to fail over in order; or a mapping to
    either from model names, in which `*` is a wildcard. A candidate that fails goes last for `cooldown` seconds, or
    for its `Retry-After`. `conversations` serves `previous_response_id`, by default from memory. `on_record` is called
    once for each request. The other options are those of `Bridge`.
    """

    def __init__(
        self,
        upstreams: Upstreams,
        *,
        timeouts: Timeouts = DEFAULT_TIMEOUTS,
        cooldown: float = 30,
        conversations: Conversations | None = None,
        on_record: Callable[[RequestRecord], object] | None = None,
        strict: bool = False,
        limits: Limits = DEFAULT_LIMITS,
        on_terminal: TerminalHook | None = None,
    ) -> None:
        self.timeouts = timeouts
        self.limits = limits
        self.conversations = conversations or Conversations(limits=limits)
        self.on_record = on_record
        self._router = Router(upstreams, cooldown)
        self._bridge = partial(Bridge, strict=strict, limits=limits, on_terminal=on_terminal)

    @property
    def models(self) -> list[str]:
        """The model names that are served, wildcards aside."""
        return self._router.models
