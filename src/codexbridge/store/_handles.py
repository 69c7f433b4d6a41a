"""What a request can name of the things that the upstream's account holds.

The upstream sees one key for all of our users, so it would hand anyone's file, container or item to whoever names it.
These functions read the body that goes up, because a client can put any id inside one of our envelopes.
"""

from hashlib import sha256
from typing import Any

from ..errors import RequestError
from ..protocols.fields import objects_in
from ..support.codec import Json

_FILE: Json = {"file_id": True, "file": {"file_id": True}}
_BLOCK: Json = _FILE | {"source": {"file_id": True, "content": {"source": _FILE}}}
_BLOCK["content"] = _BLOCK
_CONTAINER: Json = {"file_ids": True, "container_id": True, "skills": {"skill_id": True}}
# Where handles are, in every protocol. A list is searched item by item. A container may also be given as its id.
_HANDLES: Json = {
    "conversation": True,
    "prompt": {"id": True},
    "container": True,
    "cachedContent": True,
    "cached_content": True,
    "tools": {
        "container": _CONTAINER,
        "environment": _CONTAINER,
        "input_image_mask": _FILE,
        "vector_store_ids": True,
        "fileSearch": True,
        "file_search": True,
    },
    "input": {"content": _FILE, "output": _FILE, "container_id": True, "environment": _CONTAINER},
    "messages": {"content": _BLOCK, "audio": {"id": True}},
}
# Items that the client writes out in full, so that the upstream has nothing to look up.
_WHOLE = {"message": "content", "function_call": "arguments", "custom_tool_call": "input"}


def unowned_handles(body: Json) -> list[str]:
    """The ids of the items that the upstream would fill in from its own store. Any other handle is refused."""
    if path := _find(body, _HANDLES):
        message = "it names something in the upstream's account, which this server's users share. Send its content."
        raise RequestError(message, code="shared_upstream_state", path=path.lstrip("."))
    return list({item["id"] for item in _looked_up(body)})


def replace_ids(body: Json, ids: set[str], owner: str) -> None:
    """Give those items ids that name nothing. Servers that keep no items need an id, but take any."""
    for item in _looked_up(body):
        if item["id"] in ids:
            prefix, separator, _ = item["id"][:8].partition("_")
            item["id"] = f"{prefix if separator else 'item'}_{sha256((owner + item['id']).encode()).hexdigest()[:48]}"


def _looked_up(body: Json) -> list[Json]:
    return [item for item in objects_in(body.get("input")) if isinstance(item.get("id"), str) and not _is_whole(item)]


def _is_whole(item: Json) -> bool:
    kind = str(item.get("type") or "message")
    if kind in ("reasoning", "compaction"):
        return bool(item.get("encrypted_content"))
    return bool(item.get("output" if kind.endswith("_output") else _WHOLE.get(kind, "")))


def _find(value: Any, places: Json) -> str | None:
    """The path of the first handle in `value`."""
    if type(value) is list:
        return next((f"[{at}]{path}" for at, each in enumerate(value) if (path := _find(each, places))), None)
    for name in value.keys() & places.keys() if type(value) is dict else ():
        inner, below = value[name], places[name]
        if inner and (below is True or (below is _CONTAINER and type(inner) is str)):
            return f".{name}"
        if inner and (path := _find(inner, below)):
            return f".{name}{path}"
    return None
