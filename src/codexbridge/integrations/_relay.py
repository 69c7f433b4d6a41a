"""What every host of the loop shares among its requests: settings and state."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ..bridge import bridge_for
from ..errors import BridgeError
from ..hooks import CallHook, RequestHook, TextFilter, check_callable
from ..limits import DEFAULT_LIMITS, Limits
from ..store import Conversations
from ..stream.ending import TerminalHook
from ..stream.timers import DEFAULT_TIMEOUTS, Timeouts
from ._cooldowns import Cooldowns
from ._lessons import Lessons
from ._record import RequestRecord
from ._routing import Upstreams, as_routes
from ._searxng import SearchFunction

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer


class Relay:
    """Where requests go, and under what rules. Make one, and share it among requests and threads.

    `upstreams` is a `Candidate`, a profile or a profile's name; a list of them, to fail over in order; or a mapping to
    either from model names, in which `*` is a wildcard. A candidate that fails goes last for `cooldown` seconds, or
    for its `Retry-After`. `conversations` serves `previous_response_id`, by default from memory. `on_record` is called
    once for each request. `search` serves a client's web search where the provider has none, for up to `search_rounds`
    a turn. `tracer` gets a span for each request to an upstream. The other options are those of `Bridge`.

    `on_request`, `on_call`, `on_record` and `search` may be coroutine functions.
    """

    def __init__(
        self,
        upstreams: Upstreams,
        *,
        timeouts: Timeouts = DEFAULT_TIMEOUTS,
        cooldown: float = 30,
        cooldowns: Cooldowns | None = None,
        conversations: Conversations | None = None,
        on_record: Callable[[RequestRecord], object] | None = None,
        strict: bool = False,
        limits: Limits = DEFAULT_LIMITS,
        on_request: RequestHook | None = None,
        text_filter: Callable[[], TextFilter] | None = None,
        on_call: CallHook | None = None,
        on_terminal: TerminalHook | None = None,
        search: SearchFunction | None = None,
        search_rounds: int = 5,
        tracer: "Tracer | None" = None,
    ) -> None:
        if not isinstance(timeouts, Timeouts):
            message = "timeouts: it must be a Timeouts, such as Timeouts(idle=30)."
            raise BridgeError(message, code="bridge.timeouts.invalid", path="timeouts")
        check_callable(on_request=on_request, text_filter=text_filter, on_call=on_call)
        check_callable(on_terminal=on_terminal, on_record=on_record, search=search)
        self.timeouts = timeouts
        self.limits = limits
        self.cooldown = cooldown
        self.cooldowns = cooldowns or Cooldowns()
        self.conversations = conversations or Conversations(limits=limits)
        self.on_record = on_record
        self.on_request = on_request
        self.search = search
        self.tracer = tracer
        self.routes = as_routes(upstreams)
        """The candidates, by model name or pattern."""
        self._lessons = Lessons()
        self._bridge = partial(
            bridge_for,
            strict=strict,
            limits=limits,
            text_filter=text_filter,
            on_call=on_call,
            on_terminal=on_terminal,
            search_rounds=search_rounds if search else 0,
        )

    @property
    def models(self) -> list[str]:
        """The model names that are served, wildcards aside."""
        return [name for name in self.routes if "*" not in name]

    def context_window(self, route: str) -> int | None:
        """The smallest that is known among the candidates of a name in `routes`."""
        return min(filter(None, (each.window_for(route) for each in self.routes[route])), default=None)
