"""Shares the load among candidates so that one conversation stays on one server, whose prompt cache then hits."""

from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from math import log
from typing import Any

from ..support.codec import Json, dumps
from ._candidate import Candidate

_TEXT_KEYS = ("content", "parts", "text")


def conversation_mark(body: Json, turns: list[Any]) -> bytes:
    """What every request of a conversation has in common: its cache key, or the words of its first user message."""
    if cache_key := body.get("prompt_cache_key"):
        return dumps(cache_key)
    users = (turn for turn in turns if not isinstance(turn, dict) or turn.get("role") == "user")
    return dumps("".join(_texts(next(users, turns[:1]))))


def preferred_order(candidates: list[Candidate], mark: bytes) -> list[Candidate]:
    """Those with a weight by rendezvous hashing, and then the rest.

    Every replica finds the same order, and a candidate that leaves moves only its own conversations.
    """
    seed, ranks = sha256(mark).hexdigest(), {}
    seen: Counter[str] = Counter()
    for candidate in candidates:
        # The API key is left out, so that changing it moves no conversation. A count tells twins apart.
        place = f"{candidate.name} {candidate.profile.issuer} {candidate.model}"
        seen[place] += 1
        digest = sha256(f"{seed} {place} {seen[place]}".encode()).digest()
        draw = (int.from_bytes(digest[:6]) + 1) / (2**48 + 1)
        ranks[candidate] = (candidate.weight or 0) / log(draw)
    return sorted(candidates, key=ranks.__getitem__)


def _texts(value: Any) -> Iterator[str]:
    """Only the words count: clients move their cache marks from turn to turn, and a string becomes a list."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)
    elif isinstance(value, dict):
        yield from _texts([value.get(key) for key in _TEXT_KEYS])
