"""From the file's `models` to the relay's routes."""

import socket
from copy import copy
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ..errors import BridgeError
from ..integrations import Candidate
from ..integrations._discovery import LOCAL_SERVERS, Discovery, discover, log
from ..integrations._profile_file import names_a_file, read_upstream
from ..profile import FUNCTION_FIELDS, Profile
from ..support.codec import Json
from ._file import CandidateTable, fault, read_table, refuse_unknown_keys, refuse_unquoted_dots

_PROFILE_KEYS = ("base_url", "context_window", "region", "project", "resource")
_PROFILE_FIELDS = [name for name in Profile.__dataclass_fields__ if name not in FUNCTION_FIELDS]


def build_routes(models: Json, folder: Path, *, asks_servers: bool) -> dict[str, list[Candidate]]:
    """Where `*` passes names through to a server that lists its models, each of those gets a route of its own."""
    refuse_unquoted_dots("models", models, CandidateTable)
    routes: dict[str, list[Candidate]] = {}
    listed: list[str] = []
    tried: set[str] = set()
    for name, tables in models.items():
        routes[name] = []
        for at, table in enumerate(tables if isinstance(tables, list) else [tables]):
            path = f"models.{name}[{at}]" if isinstance(tables, list) else f"models.{name}"
            candidate, changes = build_candidate(table, path, folder)
            if asks_servers:
                if candidate.profile.base_url not in tried and (warning := unanswered(candidate.profile)):
                    log.warning(warning)
                tried.add(candidate.profile.base_url)
                wanted = candidate.model or (None if "*" in name else name)
                candidate.profile, found = ask_server(candidate, wanted, changes)
                listed += found if name == "*" and not wanted else []
            routes[name].append(candidate)
    # Beside another pattern, a new route could take a name away from it.
    is_alone = [each for each in routes if "*" in each] == ["*"]
    return _with_listed(routes, listed) if listed and is_alone else routes


def _with_listed(routes: dict[str, list[Candidate]], listed: list[str]) -> dict[str, list[Candidate]]:
    for name in listed:
        if name.lower() not in map(str.lower, routes):
            routes[name] = routes["*"]
    first = copy(routes["*"][0])
    if len(routes["*"]) > 1 or first.profile.name == "openrouter":  # whose first model may be a dear one
        return routes
    # Gemini CLI names Google's models in its side tasks, whichever model it was given.
    first.model = listed[0]
    return {"gemini-*": [first], **routes}


def build_candidate(table: object, path: str, folder: Path) -> tuple[Candidate, Json]:
    """The candidate, and all that the user changed in its built-in profile."""
    given = read_table(table, CandidateTable, path)
    refuse_unknown_keys(given.profile, _PROFILE_FIELDS, f"{path}.profile")
    own = given.profile | {name: getattr(given, name) for name in _PROFILE_KEYS if getattr(given, name)}
    key = given.read_key(path, folder)
    try:
        is_file = names_a_file(given.upstream)
        base, changes = read_upstream(str(folder / Path(given.upstream).expanduser()) if is_file else given.upstream)
        candidate = Candidate(
            base.derive(**changes | own),
            model=given.model,
            api_key=key,
            name=given.name,
            weight=given.weight,
        )
    except BridgeError as error:
        name = f"profile.{error.path}" if error.path in given.profile else error.path or "upstream"
        raise fault(f"{path}.{name}", error.message.removeprefix(f"{error.path}: ")) from None
    return candidate, changes | own


def ask_server(candidate: Candidate, model: str | None, changes: Json) -> Discovery:
    """What the user changed stays, whatever the server says."""
    key = candidate.api_key if isinstance(candidate.api_key, str) else None
    return discover(candidate.profile, model=model, api_key=key, keep=changes)


def unanswered(profile: Profile) -> str | None:
    """What to tell the user if a server of their own takes no connection. Hosted providers are not tried."""
    url = urlsplit(profile.base_url)
    if url.scheme != "http" and profile.name not in LOCAL_SERVERS:
        return None
    if getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(url.hostname or ""):
        return None  # only the proxy may be able to reach it
    port = url.port or (80 if url.scheme == "http" else 443)
    try:
        socket.create_connection((url.hostname, port), timeout=2).close()
    except (OSError, UnicodeError):
        address = url.netloc.rpartition("@")[2] + ("" if url.port else f":{port}")  # without any password
        return f"Nothing answers at {address}. Start the server there, or correct the base URL of {profile.name}."
    return None
