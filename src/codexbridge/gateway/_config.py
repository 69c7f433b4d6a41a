"""The gateway's settings, as a TOML file holds them."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from msgspec import Meta, Struct

from ..errors import BridgeError
from ..integrations import Candidate, Relay, Timeouts
from ..limits import Limits
from ..providers import Profile, get_profile
from ..store import Conversations, Store, open_store
from ..support.codec import Json
from ..support.validation import checked
from ._guard import is_loopback

KEYS_VARIABLE = "CODEXBRIDGE_CLIENT_KEYS"
_Positive = Annotated[int, Meta(gt=0)]


class _Candidate(Struct, forbid_unknown_fields=True):
    upstream: str
    base_url: str | None = None
    model: str | None = None
    key_variable: str | None = None
    name: str | None = None
    context_window: _Positive | None = None
    profile: Json = {}


class _File(Struct, forbid_unknown_fields=True):
    models: Annotated[Json, Meta(min_length=1)]
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 4141
    client_keys: list[str] = []
    store: str = "memory"
    store_days: Annotated[float, Meta(gt=0, le=36500)] = 30
    cooldown: Annotated[float, Meta(ge=0)] = 30
    shutdown_seconds: _Positive = 10
    strict: bool = False
    timeouts: Timeouts = Timeouts()
    limits: Json = {}


@dataclass(frozen=True, repr=False)
class Config:
    """Checked settings: what `Gateway(relay, client_keys=...)` takes, and what a server of it needs."""

    relay: Relay
    client_keys: list[str]
    host: str
    port: int
    shutdown_seconds: int


def load_config(path: str | os.PathLike[str] | None = None, **overrides: Any) -> Config:
    """Read a TOML file, and put `overrides` in place of its top-level keys. A `BridgeError` names any key at fault."""
    try:
        table = tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
        return _build(checked(table | overrides, _File))
    except (ValueError, BridgeError) as error:
        message = f"{path}: {error}" if path else str(error)
        raise BridgeError(message, code="bridge.gateway.invalid", path=getattr(error, "path", None)) from None


def _build(given: _File) -> Config:
    keys = given.client_keys + re.findall(r"[^\s,]+", os.environ.get(KEYS_VARIABLE, ""))
    if not (keys or is_loopback(given.host)):
        raise _fault("host", f"an address other than loopback needs client keys: set {KEYS_VARIABLE}.")
    limits = Limits(**_typed(given.limits, dict.fromkeys(get_type_hints(Limits), _Positive), "limits"))
    routes = {model: _candidates(tables, f"models.{model}") for model, tables in given.models.items()}
    relay = Relay(
        routes,
        timeouts=given.timeouts,
        cooldown=given.cooldown,
        conversations=Conversations(_store(given.store), ttl=given.store_days * 86400, limits=limits),
        strict=given.strict,
        limits=limits,
    )
    return Config(relay, keys, given.host, given.port, given.shutdown_seconds)


def _store(address: str) -> Store:
    try:
        store = open_store(address)
    except (BridgeError, OSError) as error:
        raise _fault("store", str(error)) from None
    try:
        store.get(["probe"], 1)  # or a wrong address would show only once a reply had been paid for
    except Exception as error:
        store.close()
        raise _fault("store", f"it cannot be read: {type(error).__name__}: {error}") from None
    return store


def _candidates(tables: object, path: str) -> list[Candidate]:
    if isinstance(tables, list):
        return [_candidate(table, f"{path}[{at}]") for at, table in enumerate(tables)]
    return [_candidate(tables, path)]


def _candidate(table: object, path: str) -> Candidate:
    given = checked(table, _Candidate, path)
    changes = _typed(given.profile, get_type_hints(Profile), f"{path}.profile")
    if given.key_variable and not os.environ.get(given.key_variable, "").strip():
        raise _fault(f"{path}.key_variable", "no environment variable of that name holds a key.")
    try:
        profile = get_profile(given.upstream).derive(**changes)
        key = os.environ[given.key_variable] if given.key_variable else None
        return Candidate(
            profile,
            base_url=given.base_url,
            model=given.model,
            api_key=key,
            name=given.name,
            context_window=given.context_window,
        )
    except BridgeError as error:
        raise _fault(f"{path}.{error.path or 'upstream'}", error.message) from None


def _typed(table: Json, types: dict[str, Any], path: str) -> Json:
    if unknown := sorted(table.keys() - (types.keys() - {"reader", "rewrite"})):
        raise _fault(f"{path}.{unknown[0]}", "there is no such key.")
    return {name: checked(value, types[name], f"{path}.{name}") for name, value in table.items()}


def _fault(path: str, message: str) -> BridgeError:
    return BridgeError(f"{path}: {message}", code="bridge.gateway.invalid", path=path)
