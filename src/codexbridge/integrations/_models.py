"""The list of models, in the form of whoever asks."""

from collections.abc import Collection

from ..catalogue import build_catalogue, catalogue_entry
from ..support.codec import Json
from ._incoming import Incoming
from ._relay import Relay
from ._routing import check_allowed, find_route, is_allowed


def describe_models(relay: Relay, incoming: Incoming, allowed: Collection[str] | None) -> Json | None:
    """The list, or one model. None if the request asks for neither."""
    client, target = incoming.client, incoming.target
    names = (name for name in relay.models if is_allowed(name, allowed))
    if target.operation == "catalogue":
        return build_catalogue(_for_codex(relay, name) for name in names)
    if target.operation == "get_model" and target.model and client.describe_model:
        check_allowed(target.model, allowed)
        find_route(relay.routes, target.model, allowed)  # refuses a name that is not served
        return client.describe_model(target.model)
    if target.operation == "list_models" and client.list_models and client.describe_model:
        return client.list_models([client.describe_model(name) for name in names])
    return None


def _for_codex(relay: Relay, name: str) -> Json:
    first = relay.routes[name][0]
    return catalogue_entry(name, first.profile, upstream_model=first.model, context_window=relay.context_window(name))
