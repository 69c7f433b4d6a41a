"""What a client asks for, as far as its request line and headers say."""

from collections.abc import Mapping

from ..protocols import CLIENTS, DEFAULT_PROTOCOL
from ..protocols.base import Route
from ..request.context import Target

_LONGEST_PATH = 4096


class Incoming:
    """`headers` has lower-case names. `protocol` is the one to answer in, even where no `route` matches."""

    def __init__(self, method: str, path: str, query: str, headers: Mapping[str, str]) -> None:
        self.method, self.path, self.query, self.headers = method, path.rstrip("/"), query, headers
        self.route: Route | None = None
        self.target = Target("unknown")
        self.protocol = self._recognised() or DEFAULT_PROTOCOL
        matches = [
            (name, route, target)
            for name, client in CLIENTS.items()
            for route in client.routes
            if len(path) <= _LONGEST_PATH and (target := route.match(self.path, query))
        ]
        # Several protocols list their models at one path. A route that names a parameter is the most specific.
        matches.sort(key=lambda match: (match[1].method != method, not match[1].parameter, match[0] != self.protocol))
        if matches:
            self.protocol, route, target = matches[0]
            if route.method == method:
                self.route, self.target = route, target
        self.client = CLIENTS[self.protocol]

    @property
    def is_relayed(self) -> bool:
        """Whether it is for an upstream to answer."""
        return self.route is not None and self.method == "POST"

    @property
    def keys(self) -> list[str]:
        """The keys that the client shows, in any protocol's form. Claude Code may send two."""
        shown = (client.find_key(self.headers, self.query) for client in CLIENTS.values())
        return list(dict.fromkeys(filter(None, shown)))

    def _recognised(self) -> str | None:
        return next((name for name, client in CLIENTS.items() if client.recognises(self.headers, self.query)), None)
