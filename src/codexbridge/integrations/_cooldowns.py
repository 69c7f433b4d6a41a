"""Which candidates failed lately."""

from collections.abc import Awaitable, Sequence
from time import monotonic


class Cooldowns:
    """When each candidate, named by its `key`, is to be tried first again. This one is kept in memory.

    Give one to several relays to share it among them. To share it among processes, override both methods, with plain
    functions or coroutines.
    """

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def rest(self, key: str, seconds: float) -> Awaitable[None] | None:
        """Put a candidate last for a while."""
        self._until[key] = monotonic() + seconds
        return None

    def remaining(self, keys: Sequence[str]) -> Awaitable[list[float]] | list[float]:
        """The seconds for which each has yet to rest, or 0."""
        now = monotonic()
        return [max(0, self._until.get(key, now) - now) for key in keys]
