"""Named client keys, and the counting of what each has used."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from time import time
from typing import TYPE_CHECKING, TypeVar

from ..errors import BridgeError
from ..support.extras import needs
from ._options import OverLimit
from ._record import RequestRecord
from ._shared import SharedRedis

if TYPE_CHECKING:
    from limits.aio.storage import Storage

T = TypeVar("T")
_MINUTE, _DAY = 60, 86400
_MOST_TOKENS = 10**9  # for one request: Redis counts in 64 bits, and an upstream may report anything


@dataclass(frozen=True)
class Key:
    """A client's key. `name` is the `user` in the log, and what the limits are counted under.

    `models` are the names that it may ask for, in which `*` is a wildcard. With `upstream_state`, it may name what the
    upstream's account holds, such as files and conversations, whoever made them. A `metrics` key reads the gateway's
    metrics and nothing else.
    """

    name: str
    secret: str = field(repr=False)
    models: Collection[str] | None = None
    requests_per_minute: int | None = None
    tokens_per_day: int | None = None
    upstream_state: bool = False
    metrics: bool = False

    def __post_init__(self) -> None:
        if not (self.secret and self.secret.isascii() and self.secret == self.secret.strip()):
            raise BridgeError("a key must be ASCII, and neither blank nor padded.", code="bridge.gateway.invalid")
        if isinstance(self.models, str):
            raise BridgeError("models must be a list of names.", code="bridge.gateway.invalid", path="models")

    @property
    def is_limited(self) -> bool:
        """Whether its requests or its tokens are counted."""
        return self.requests_per_minute is not None or self.tokens_per_day is not None


class Quotas:
    """Counts each key's requests and tokens: in this process, or in `redis` for all replicas.

    A minute or a day begins with the key's first request in it. While Redis is down, each process counts by itself.
    """

    def __init__(self, redis: SharedRedis | None = None) -> None:
        self._redis = redis

    async def admit(self, key: Key) -> None:
        """Count one request, or raise `OverLimit`."""
        if key.is_limited and (refusal := await self._counting(lambda counts: _refusal(counts, key))):
            raise refusal

    async def spend(self, key: Key, record: RequestRecord) -> None:
        """Count the tokens of a request that has ended."""
        if key.tokens_per_day is not None and record.usage is not None:
            tokens = min(max(0, record.usage.input_tokens + record.usage.output_tokens), _MOST_TOKENS)
            await self._counting(lambda counts: counts.incr(f"tokens:{key.name}", _DAY, tokens))

    async def _counting(self, work: Callable[["Storage"], Awaitable[T]]) -> T:
        if (redis := self._redis) is None:
            return await work(self._own)
        return await redis.call(lambda: work(redis.counts), otherwise=lambda: work(self._own))

    @cached_property
    def _own(self) -> "Storage":
        with needs("gateway"):
            from limits.aio.storage import MemoryStorage
        return MemoryStorage()


async def _refusal(counts: "Storage", key: Key) -> OverLimit | None:
    """The library's own limiters put the limit in a count's name, so a change of limit would begin a new count."""
    tokens, requests = f"tokens:{key.name}", f"requests:{key.name}"
    if key.tokens_per_day is not None and await counts.get(tokens) >= key.tokens_per_day:
        count, limit = tokens, f"{key.tokens_per_day} tokens a day"
    elif key.requests_per_minute is not None and await counts.incr(requests, _MINUTE) > key.requests_per_minute:
        count, limit = requests, f"{key.requests_per_minute} requests a minute"
    else:
        return None
    wait = max(1, ceil(await counts.get_expiry(count) - time()))
    return OverLimit(f"This key has reached its limit of {limit}. Try again in {wait}s.", retry_after=wait)
