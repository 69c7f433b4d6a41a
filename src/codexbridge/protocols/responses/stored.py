"""The parts of a request that refer to stored turns."""

from collections.abc import Sequence

from ...errors import RequestError
from ...support.codec import Json, dumps, loads


def with_history(body: Json, history: Sequence[Json]) -> Json:
    """The request with the items that its `previous_response_id` stands for."""
    given = body.get("input") or []
    if not isinstance(given, str | list):
        raise RequestError("Expected `str | array`.", path="input")
    items = [{"type": "message", "role": "user", "content": given}] if isinstance(given, str) else given
    rest = {name: value for name, value in body.items() if name != "previous_response_id"}
    return {**rest, "input": [*loads(dumps(list(history))), *items]}


def unknown_previous(response_id: str) -> RequestError:
    message = f"Previous response with id '{response_id}' not found."
    return RequestError(message, code="previous_response_not_found", path="previous_response_id")


def unknown_item(item_id: str | None, path: str) -> RequestError:
    return RequestError(f"Item with id '{item_id}' not found.", code="item_not_found", path=path, status=404)
