"""Cache breakpoints. Anthropic caches only up to a mark, and takes at most four."""

from ...diagnostics import Diagnostics
from ...support.codec import Json

_MOST_MARKS = 4


def place_cache_marks(body: Json, marked: list[Json], *, may_add: bool, log: Diagnostics) -> None:
    """Keep the client's marks. Add ours for a client of another protocol, who expects caching without asking."""
    if "tools" in body:
        marked = [tool for tool in body["tools"] if "cache_control" in tool] + marked
    is_marked_at_top = "cache_control" in body  # that counts as one
    room = _MOST_MARKS - is_marked_at_top - len(marked)
    if room < 0:
        log.dropped("cache.too_many", "cache_control", f"only the last {_MOST_MARKS} marks were kept")
        for block in marked[:-room]:
            del block["cache_control"]
    if is_marked_at_top or not may_add:
        return
    # The end of the prompt writes this turn's entry. The user message before it is where the last turn wrote its
    # own, which may lie beyond the twenty blocks that a lookup goes back.
    for message in body["messages"][:-5:-1]:
        if message["role"] == "user":
            room = _mark_end(message["content"], room)
    _mark_end(body.get("system") or body.get("tools"), room)


def _mark_end(blocks: list[Json] | None, room: int) -> int:
    """Returns how many more marks there is room for."""
    if not blocks or room <= 0 or "cache_control" in blocks[-1]:
        return room
    blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return room - 1
