"""The list of models, in the form of whoever asks."""

from collections.abc import Collection

from ..catalogue import build_catalogue, catalogue_entry
from ..support.codec import Json
from ._incoming import Incoming
from ._routing import Router, check_allowed


def describe_models(router: Router, incoming: Incoming, allowed: Collection[str] | None) -> Json | None:
    """The list, or one model. None if the request asks for neither."""
    client, target = incoming.client, incoming.target
    if target.operation == "catalogue":
        return build_catalogue(_for_codex(router, name) for name in router.models(allowed))
    if target.operation == "get_model" and target.model and client.describe_model:
        check_allowed(target.model, allowed)
        router.route(target.model, allowed)  # refuses a name that is not served
        return client.describe_model(target.model)
    if target.operation == "list_models" and client.list_models and client.describe_model:
        return client.list_models([client.describe_model(name) for name in router.models(allowed)])
    return None


def _for_codex(router: Router, name: str) -> Json:
    first = router.routes[name][0]
    return catalogue_entry(name, first.profile, upstream_model=first.model, context_window=router.context_window(name))
