"""Cache breakpoints. Anthropic caches only up to a mark, and takes at most four."""

from ...diagnostics import Diagnostics
from ...support.codec import Json

_MOST_MARKS = 4


def place_cache_marks(body: Json, marked: list[Json], *, may_add: bool, log: Diagnostics) -> None:
    """Keep the client's marks, or set ours where its protocol has no way to."""
    marked = [tool for tool in body.get("tools", ()) if "cache_control" in tool] + marked
    for block in marked[: ("cache_control" in body) - _MOST_MARKS]:
        log.dropped("cache.too_many", "cache_control", f"only the last {_MOST_MARKS} marks were kept")
        del block["cache_control"]
    if marked or "cache_control" in body or not may_add:
        return
    # The end of the prompt writes this turn's entry. The user message before it is where the last turn wrote its
    # own, which may lie beyond the twenty blocks that a lookup goes back.
    users = [message["content"] for message in body["messages"][-4:] if message["role"] == "user"]
    for blocks in [body.get("system") or body.get("tools"), *users]:
        if blocks:
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
