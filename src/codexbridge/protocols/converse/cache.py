"""Cache points. Each is a block of its own, after what it caches, and a request takes at most four."""

from ...diagnostics import Diagnostics
from ...support.codec import Json

_MOST_POINTS = 4


def add_point(blocks: list[Json], mark: Json) -> None:
    """`mark` is Anthropic's `cache_control`. Bedrock refuses a point that directly follows a document."""
    if blocks and "document" not in blocks[-1] and "cachePoint" not in blocks[-1]:
        lifetime = {"ttl": "1h"} if mark.get("ttl") == "1h" else {}
        blocks.append({"cachePoint": {"type": "default", **lifetime}})


def settle_points(body: Json, *, may_add: bool, log: Diagnostics) -> None:
    """Keep the client's last four points. Where it set none and `may_add`, set ours."""
    tools, system, messages = body.get("toolConfig", {}).get("tools", []), body.get("system", []), body["messages"]
    lists = [tools, system, *[message["content"] for message in messages]]
    points = [(blocks, at) for blocks in lists for at, block in enumerate(blocks) if "cachePoint" in block]
    for blocks, at in reversed(points[:-_MOST_POINTS]):
        log.dropped("cache.too_many", "cache_control", f"only the last {_MOST_POINTS} marks were kept")
        del blocks[at]
    if may_add and not points:
        # The last point writes this turn's entry, and the one before it finds the last turn's.
        for blocks in [system or tools, *[each["content"] for each in messages[-4:] if each["role"] == "user"]]:
            add_point(blocks, {})
