"""`GET /v1/models`, in the form of whoever asks."""

import re
from urllib.parse import parse_qs

from ..catalogue import build_catalogue, catalogue_entry
from ..codec import Json
from ._incoming import Incoming
from ._routing import Router


def describe_models(router: Router, incoming: Incoming) -> Json | None:
    """The list, or one model. None if the path asks for neither."""
    if not (asked := re.search(r"/models(?:/(.+))?$", incoming.path)):
        return None
    describe = _for_anthropic if incoming.protocol == "messages" else _for_openai
    if name := asked[1]:
        router.candidates(name)  # refuses a name that is not served
        return describe(name)
    names = router.models
    if "client_version" in parse_qs(incoming.query):
        return build_catalogue(_for_codex(router, name) for name in names)
    data = [describe(name) for name in names]
    if incoming.protocol != "messages":
        return {"object": "list", "data": data}
    first, last = (names[0], names[-1]) if names else (None, None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}


def _for_openai(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "codexbridge"}


def _for_anthropic(name: str) -> Json:
    return {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}


def _for_codex(router: Router, name: str) -> Json:
    first = router.routes[name][0]
    return catalogue_entry(name, first.profile, upstream_model=first.model, context_window=router.context_window(name))
