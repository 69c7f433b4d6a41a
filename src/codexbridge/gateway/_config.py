"""The gateway's settings, checked and made ready to run."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BridgeError
from ..integrations import Captures, Cooldowns, Key, Quotas, Relay, SharedCooldowns, SharedRedis, searxng
from ..integrations._routing import matches
from ..store import Conversations, RedisStore, Store, open_store
from ..store._backends import sqlite_path
from ._file import File, KeyTable, Source, blaming, fault, read_source, read_table, refuse_unquoted_dots
from ._guard import Guard, is_loopback
from ._routes import build_routes

KEYS_VARIABLE = "CODEXBRIDGE_CLIENT_KEYS"
_NEED_A_RESTART = ("host", "port", "workers", "store")


class State(NamedTuple):
    """What outlives a reload."""

    store: Store
    redis: SharedRedis | None
    quotas: Quotas
    cooldowns: Cooldowns


@dataclass(frozen=True, repr=False)
class Config:
    """Checked settings: what `Gateway.from_config` takes, and what a server of it needs."""

    relay: Relay
    client_keys: list[str | Key]
    host: str
    port: int
    shutdown_seconds: float
    captures: Captures | None
    state: State
    file: File
    source: Source

    def reloaded(self, source: Source | None = None) -> "Config":
        """The file as it is now, with the same stored turns, counts and cool-downs. This blocks."""
        return build_config(source or read_source(self.source.path, self.source.overrides), self, asks_servers=True)


def load_config(path: str | os.PathLike[str] | None = None, **overrides: Any) -> Config:
    """Read a TOML file, and put `overrides` in place of its top-level keys. A `BridgeError` names any key at fault."""
    return build_config(read_source(path, overrides))


def build_config(
    source: Source, before: Config | None = None, *, asks_servers: bool = False, only_checks: bool = False
) -> Config:
    try:
        given = read_table(source.table, File)
        keys = _keys(given, source.folder)
        if before is not None:
            for name in _NEED_A_RESTART:
                if getattr(given, name) != getattr(before.file, name):
                    raise fault(name, "a change to it needs a restart.")
        elif not (is_loopback(given.host) or any(isinstance(key, str) or not key.metrics for key in keys)):
            raise fault("host", f"an address other than loopback needs client keys: add [keys] or set {KEYS_VARIABLE}.")
        limits = given.read_limits()
        routes = build_routes(given.models, source.folder, asks_servers=asks_servers)
        with blaming("search"):
            search = None if given.search is None else searxng(given.search)
        state = before.state if before else _state(given.store, only_checks)
        relay = Relay(
            routes,
            timeouts=given.timeouts,
            cooldown=given.cooldown,
            cooldowns=state.cooldowns,
            conversations=Conversations(state.store, ttl=given.store_days * 86400, limits=limits),
            search=search,
            strict=given.strict,
            limits=limits,
        )
        _check_keys(keys, given, relay, state)
        if given.workers > 1 and given.store.strip().lower() == "memory":
            raise fault("workers", "each would keep its own turns in memory: use a sqlite:FILE or redis:// store.")
        captures = _captures(given)
    except (ValueError, BridgeError) as error:
        message = f"{source.path}: {error}" if source.path else str(error)
        raise BridgeError(message, code="bridge.gateway.invalid", path=getattr(error, "path", None)) from None
    return Config(relay, keys, given.host, given.port, given.shutdown_seconds, captures, state, given, source)


def _keys(given: File, folder: Path) -> list[str | Key]:
    refuse_unquoted_dots("keys", given.keys, KeyTable)
    keys: list[str | Key] = [*given.client_keys, *re.findall(r"[^\s,]+", os.environ.get(KEYS_VARIABLE, ""))]
    for name, table in given.keys.items():
        entry = read_table(table, KeyTable, path := f"keys.{name}")
        if (secret := entry.read_key(path, folder)) is None:
            raise fault(path, "it needs a key_variable, a key_file or a key.")
        limits = entry.requests_per_minute, entry.tokens_per_day
        with blaming(path):
            keys.append(Key(name, secret, entry.models, *limits, entry.upstream_state, entry.metrics))
    return keys


def _check_keys(keys: list[str | Key], given: File, relay: Relay, state: State) -> None:
    for key in Guard(keys).keys:  # which refuses a key that is given twice
        for model in key.models or ():
            if "*" not in model and not any(matches(model, route) for route in relay.routes):
                raise fault(f"keys.{key.name}.models", f"{model!r} is not among the models {', '.join(given.models)}.")
        if key.is_limited and given.workers > 1 and state.redis is None:
            raise fault(f"keys.{key.name}", "each worker would count its limits apart: use a redis:// store.")


def _state(address: str, only_checks: bool) -> State:
    with blaming("store"):
        # A check, perhaps run by another user, must not leave a file behind.
        if only_checks and (file := sqlite_path(address)) and not file.exists():
            _check_writable(file.parent, may_create=False)
            address = "memory"
        store = open_store(address)
    try:
        store.get(["probe"], 1)  # or a wrong address would show only once a reply had been paid for
    except Exception as error:
        store.close()
        raise fault("store", f"it cannot be read: {type(error).__name__}: {error}") from None
    redis = SharedRedis(store.url) if isinstance(store, RedisStore) else None
    return State(store, redis, Quotas(redis), SharedCooldowns(redis) if redis else Cooldowns())


def _captures(given: File) -> Captures | None:
    if given.capture is None:
        if given.capture_all:
            raise fault("capture_all", "it needs a folder to capture into.")
        return None
    with blaming("capture"):
        _check_writable(Path(given.capture).expanduser(), may_create=True)
    return Captures(given.capture, everything=given.capture_all, max_bytes=given.capture_megabytes << 20)


def _check_writable(folder: Path, *, may_create: bool) -> None:
    while may_create and not folder.exists():
        folder = folder.absolute().parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise OSError(f"{folder} is not a folder that this user can write to.")
