"""Which upstreams may serve a model."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeAlias

from ..errors import BridgeError, RequestError
from ..profile import Profile
from ..support.codec import Json
from ._candidate import Candidate
from ._own_model import OwnModel

Choice: TypeAlias = Candidate | Profile | str | OwnModel
Upstreams: TypeAlias = Choice | Sequence[Choice] | Mapping[str, Choice | Sequence[Choice]]


class Router:
    def __init__(self, upstreams: Upstreams) -> None:
        routes = upstreams if isinstance(upstreams, Mapping) else {"*": upstreams}
        self.routes = {model: _candidates(model, given) for model, given in routes.items()}
        self._exact = {model.lower(): model for model in routes}
        if len(self._exact) < len(routes) or not all(name.strip() and name.isprintable() for name in routes):
            message = "Model names must be printable, and differ by more than letter case."
            raise BridgeError(message, code="bridge.upstream.invalid", path="models")

    def models(self, allowed: Collection[str] | None = None) -> list[str]:
        """The names that can be listed: those that are not patterns."""
        return [model for model in self.routes if "*" not in model and _is_allowed(model, allowed)]

    def context_window(self, route: str) -> int | None:
        """The smallest that is known among a route's candidates."""
        return min(filter(None, (each.window_for(route) for each in self.routes[route])), default=None)

    def route(self, model: str, allowed: Collection[str] | None = None) -> str:
        """The key of `routes` that serves `model`. A refusal names only the `allowed` ones."""
        patterns = (name for name in self.routes if _matches(model, name))
        if route := self._exact.get(model.lower()) or next(patterns, None):
            return route
        message = (
            f"No upstream serves this model. The models are {', '.join(self.routes if allowed is None else allowed)}."
        )
        raise RequestError(message, code="model_not_found", path="model", status=404)


def check_allowed(model: str, allowed: Collection[str] | None, path: str = "model") -> None:
    if not _is_allowed(model, allowed):
        message = f"You may not use this model. Yours are: {', '.join(allowed or ['none'])}."
        raise RequestError(message, code="model_not_allowed", path=path, status=403)


def check_other_models(body: Json, operators: Collection[str], allowed: Collection[str]) -> None:
    """Providers let a request name fallbacks and advisors. The fields in `operators` were not set by the client."""
    for field, value in body.items():
        if field in ("models", "fallbacks", "advisor", "tools") and field not in operators:
            for each in value if isinstance(value, list) else [value]:
                if isinstance(model := _model_in(each), str):
                    check_allowed(model, allowed, field)


def _model_in(value: object) -> object:
    if not isinstance(value, dict):
        return value
    if value.get("type") in ("function", "image_generation"):  # neither calls a second language model
        return None
    return value.get("model") or _model_in(value.get("parameters"))


def _is_allowed(model: str, allowed: Collection[str] | None) -> bool:
    if isinstance(allowed, str):
        raise BridgeError("models: it must be a list of names.", code="bridge.upstream.invalid", path="models")
    return allowed is None or any(_matches(model, pattern) for pattern in allowed)


def _matches(model: str, pattern: str) -> bool:
    """Only `*` is special: Claude Code's names have brackets."""
    return fnmatchcase(model.lower(), pattern.lower().replace("[", "[[]").replace("?", "[?]"))


def _candidates(model: str, given: Choice | Sequence[Choice]) -> list[Candidate]:
    choices = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not choices:
        raise BridgeError(f"The model {model!r} has no candidate.", code="bridge.upstream.missing")
    return [choice if isinstance(choice, Candidate) else Candidate(choice) for choice in choices]
