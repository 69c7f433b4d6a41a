"""What must be settled about a Responses request before it can pass through, or be read."""

from collections.abc import Sequence

from ...codec import Json, dumps, loads
from ...errors import RequestError
from ...providers.profile import Profile
from ...request.envelope import is_our_id
from ..protocol import objects_in


def with_history(body: Json, history: Sequence[Json]) -> Json:
    """The request with the items that its `previous_response_id` stands for."""
    given = body.get("input") or []
    if not isinstance(given, str | list):
        raise RequestError("Expected `str | array`.", path="input")
    items = [{"type": "message", "role": "user", "content": given}] if isinstance(given, str) else given
    rest = {name: value for name, value in body.items() if name != "previous_response_id"}
    return {**rest, "input": [*loads(dumps(list(history))), *items]}


def needs_the_bridge(body: Json, path: str, profile: Profile) -> bool:
    """Whether the request asks for something that this Responses upstream cannot give by itself."""
    previous = body.get("previous_response_id")
    if previous and (is_our_id(previous) or not profile.stateful):
        return True
    triggered = any(item.get("type") == "compaction_trigger" for item in objects_in(body.get("input"))[-1:])
    return (triggered or path.endswith("/compact")) and not profile.compacts


def unknown_previous(response_id: str) -> RequestError:
    message = f"Previous response with id '{response_id}' not found."
    return RequestError(message, code="previous_response_not_found", path="previous_response_id")


def unknown_item(item_id: str | None, path: str) -> RequestError:
    return RequestError(f"Item with id '{item_id}' not found.", code="item_not_found", path=path, status=404)
