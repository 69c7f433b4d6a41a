"""Which upstreams may serve a model, and in what order."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from time import monotonic
from typing import TypeAlias
from urllib.parse import urlsplit

from msgspec import Struct, json

from ..errors import BridgeError, RequestError, UpstreamError
from ..limits import Limits
from ..providers import Profile
from ..providers.builtin import as_profile
from ._incoming import Incoming
from ._links import NO_FREE_CONNECTION

_LONGEST_REST_SECONDS = 3600


class Candidate:
    """One way to serve a model.

    `model` is the upstream's name for it, if that differs from the client's. `api_key` is a key, or a function that
    is asked for one on each request; without it, the profile's environment variable is read. `name` is for the log,
    and `context_window` for Codex's model catalogue.
    """

    def __init__(
        self,
        upstream: Profile | str,
        *,
        base_url: str | None = None,
        model: str | None = None,
        api_key: str | Callable[[], str] | None = None,
        name: str | None = None,
        context_window: int | None = None,
    ) -> None:
        profile = as_profile(upstream)
        self.profile = profile = profile.derive(base_url=base_url) if base_url else profile
        self.model = model
        self.context_window = context_window
        self.name = name or profile.name
        self.api_key = (os.environ.get(profile.key_variable or "", "").strip() or None) if api_key is None else api_key
        if (scheme := _scheme(profile.base_url)) not in ("http", "https"):
            message = f"{self.name} needs a base URL such as https://host/v1 or http://host:8000/v1."
            raise BridgeError(message, code="bridge.upstream.no_url", path="base_url")
        # A server of one's own, on plain HTTP, seldom asks for a key.
        if self.api_key is None and profile.key_variable and scheme == "https":
            raise BridgeError(f"{self.name} needs a key: set {profile.key_variable}.", code="bridge.key.missing")
        if isinstance(self.api_key, str):
            profile.auth_headers(self.api_key)  # refuses a malformed key now, not on each request


Choice: TypeAlias = Candidate | Profile | str
Upstreams: TypeAlias = Choice | Sequence[Choice] | Mapping[str, Choice | Sequence[Choice]]


class Router:
    def __init__(self, upstreams: Upstreams, cooldown: float) -> None:
        routes = upstreams if isinstance(upstreams, Mapping) else {"*": upstreams}
        self.routes = {model: _candidates(model, given) for model, given in routes.items()}
        self._exact = {model.lower(): candidates for model, candidates in self.routes.items()}
        if len(self._exact) < len(routes) or not all(name.strip() and name.isprintable() for name in routes):
            message = "Model names must be printable, and differ by more than letter case."
            raise BridgeError(message, code="bridge.upstream.invalid", path="models")
        # Only `*` is special: Claude Code's names have brackets.
        self._patterns = {re.sub(r"[?[]", r"[\g<0>]", name): to for name, to in self._exact.items() if "*" in name}
        self._cooldown = cooldown
        self._resting_until: dict[Candidate, float] = {}

    @property
    def models(self) -> list[str]:
        """The names that can be listed: those that are not patterns."""
        return [model for model in self.routes if "*" not in model]

    def context_window(self, model: str) -> int | None:
        """The smallest that is known among the candidates of a name in `routes`."""
        return min((each.context_window for each in self.routes[model] if each.context_window), default=None)

    def candidates(self, model: str) -> list[Candidate]:
        """In the order given, but with those that failed lately last: a poor chance beats a sure refusal."""
        model, now = model.lower(), monotonic()
        matches = (found for name, found in self._patterns.items() if fnmatchcase(model, name))
        if not (found := self._exact.get(model) or next(matches, None)):
            message = f"No upstream serves this model. The models are {', '.join(self.routes)}."
            raise RequestError(message, code="model_not_found", path="model", status=404)
        return sorted(found, key=lambda candidate: max(now, self._resting_until.get(candidate, now)))

    def blame(self, candidate: Candidate, error: UpstreamError) -> bool:
        """Rest the candidate if another could do better, and say whether one could."""
        is_passing = error.status in (408, 429) or error.status >= 500 or error.code == "insufficient_quota"
        if not is_passing or error.code == NO_FREE_CONNECTION:
            return False
        rest = self._cooldown if error.retry_after is None else min(error.retry_after, _LONGEST_REST_SECONDS)
        self._resting_until[candidate] = monotonic() + rest
        return True


class _Named(Struct):
    model: str = ""


def model_named_in(data: bytes, incoming: Incoming, limits: Limits) -> str:
    """Skims the body where it can, since the bridge is about to parse it in full."""
    if incoming.target.model is not None:
        return incoming.target.model
    try:
        return json.decode(data, type=_Named).model
    except (ValueError, RecursionError):
        return str(incoming.client.parse(data, incoming.headers, limits)[1].get("model") or "")


def _scheme(url: str) -> str | None:
    """None where the URL is malformed."""
    try:
        parts = urlsplit(url)
        return parts.scheme if parts.hostname and parts.port != 0 and not re.search(r"[\s#]", url) else None
    except ValueError:
        return None


def _candidates(model: str, given: Choice | Sequence[Choice]) -> list[Candidate]:
    choices = [given] if isinstance(given, Choice) else given
    if not choices:
        raise BridgeError(f"The model {model!r} has no candidate.", code="bridge.upstream.missing")
    return [choice if isinstance(choice, Candidate) else Candidate(choice) for choice in choices]
