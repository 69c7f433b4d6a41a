"""`GET /v1/models`, in the form of whoever asks."""

from urllib.parse import parse_qs

from ..catalogue import build_catalogue, catalogue_entry
from ..codec import Json
from ._routing import Candidate, Router


def describe_models(router: Router, name: str | None, protocol: str, query: str) -> Json:
    """One model, or without a `name` the list."""
    describe = _for_anthropic if protocol == "messages" else _for_openai
    if name is not None:
        router.candidates(name)  # refuses a name that is not served
        return describe(name)
    names = router.models
    if "client_version" in parse_qs(query):
        return build_catalogue(_for_codex(name, router.routes[name]) for name in names)
    data = [describe(name) for name in names]
    if protocol != "messages":
        return {"object": "list", "data": data}
    first, last = (names[0], names[-1]) if names else (None, None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}


def _for_openai(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "codexbridge"}


def _for_anthropic(name: str) -> Json:
    return {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}


def _for_codex(name: str, candidates: list[Candidate]) -> Json:
    first = candidates[0]
    window = min((each.context_window for each in candidates if each.context_window), default=None)
    return catalogue_entry(name, first.profile, upstream_model=first.model, context_window=window)
