"""Cache breakpoints. Anthropic caches only up to a mark, and takes at most four."""

from ...diagnostics import Diagnostics
from ...support.codec import Json

_MOST_MARKS = 4


def place_cache_marks(body: Json, marked: list[Json], *, may_add: bool, log: Diagnostics) -> None:
    """Keep the client's marks. Add ours for a client of another protocol, who expects caching without asking."""
    marked = [tool for tool in body.get("tools", ()) if "cache_control" in tool] + marked
    room = _MOST_MARKS - 1 if "cache_control" in body else _MOST_MARKS  # a mark at the top counts as one
    for block in marked[:-room]:
        log.dropped("cache.too_many", "cache_control", f"only the last {_MOST_MARKS} marks were kept")
        del block["cache_control"]
    if "cache_control" in body or not may_add:
        return
    # The end of the prompt writes this turn's entry. The user message before it is where the last turn wrote its
    # own, which may lie beyond the twenty blocks that a lookup goes back.
    users = [message["content"] for message in body["messages"][-4:] if message["role"] == "user"]
    ends = [blocks[-1] for blocks in (*reversed(users), body.get("system") or body.get("tools")) if blocks]
    unmarked = [block for block in ends if "cache_control" not in block]
    for block in unmarked[: max(0, room - len(marked))]:
        block["cache_control"] = {"type": "ephemeral"}
