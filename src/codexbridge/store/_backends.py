"""Places to keep bytes for a while. They know nothing of conversations."""

import os
import sqlite3
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import ceil
from threading import Lock
from typing import Protocol

from ..errors import BridgeError
from ..support.extras import needs

_ENTRY_OVERHEAD = 256  # about what Python spends on an entry beside its key and value
_PATIENCE_SECONDS = 5
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS codexbridge (key TEXT PRIMARY KEY, expires REAL NOT NULL, value BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS codexbridge_expires ON codexbridge (expires);
"""


class Store(Protocol):
    """A map whose entries expire. Its calls may block, come from any thread, and raise whatever they like."""

    def get(self, keys: Sequence[str], ttl: float) -> list[bytes | None]:
        """The value of each key, or None. Those found now expire in `ttl` seconds."""

    def put(self, entries: Mapping[str, bytes], ttl: float) -> None:
        """Write all of the entries or none, to expire in `ttl` seconds."""

    def delete(self, keys: Sequence[str]) -> None:
        """Remove those of the keys that exist."""

    def close(self) -> None:
        """Let go of files and connections."""


class MemoryStore(Store):
    """Lives as long as the process. Past `max_bytes`, the entries unused for longest are dropped."""

    def __init__(self, max_bytes: int = 256 << 20) -> None:
        self._max_bytes = self._room = max_bytes
        self._entries: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self._lock = Lock()

    def get(self, keys: Sequence[str], ttl: float) -> list[bytes | None]:
        now = time.monotonic()
        with self._lock:
            for key in keys:
                expires, value = self._entries.get(key, (now, b""))
                self._remove(key)
                if expires > now:
                    self._add(key, value, now + ttl)
            return [self._entries[key][1] if key in self._entries else None for key in keys]

    def put(self, entries: Mapping[str, bytes], ttl: float) -> None:
        if sum(map(_size, entries, entries.values())) > self._max_bytes:
            raise BridgeError(f"it is over the store's limit of {self._max_bytes} bytes", code="bridge.store.full")
        now = time.monotonic()
        with self._lock:
            for key, value in entries.items():
                self._remove(key)
                self._add(key, value, now + ttl)
            while self._entries:
                oldest, (expires, _) = next(iter(self._entries.items()))
                if self._room >= 0 and expires > now:
                    break
                self._remove(oldest)

    def delete(self, keys: Sequence[str]) -> None:
        with self._lock:
            for key in keys:
                self._remove(key)

    def close(self) -> None:
        self.delete(list(self._entries))

    def _add(self, key: str, value: bytes, expires: float) -> None:
        self._entries[key] = expires, value
        self._room -= _size(key, value)

    def _remove(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._room += _size(key, entry[1])


def _size(key: str, value: bytes) -> int:
    return len(key) + len(value) + _ENTRY_OVERHEAD


class SQLiteStore(Store):
    """One file, which the processes of one machine can share. A new file is readable by its owner alone."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = os.path.abspath(os.path.expanduser(path))
        if not os.path.exists(path):  # closing a file that is in use would drop this process's locks on it
            os.close(os.open(path, os.O_CREAT, 0o600))
        try:
            self._db = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, check_same_thread=False)
            self._create_table()
        except sqlite3.Error as error:
            raise BridgeError(f"{path} cannot be used as a store: {error}.", code="bridge.store.invalid") from None
        self._lock = Lock()

    def get(self, keys: Sequence[str], ttl: float) -> list[bytes | None]:
        now = time.time()
        with self._transaction(durable=False) as db:  # a renewal is not worth a wait for the disk
            renewals = [(now + ttl, key, now) for key in keys]
            db.executemany("UPDATE codexbridge SET expires = ? WHERE key = ? AND expires > ?", renewals)
            select = "SELECT value FROM codexbridge WHERE key = ? AND expires > ?"
            return [row[0] if (row := db.execute(select, (key, now)).fetchone()) else None for key in keys]

    def put(self, entries: Mapping[str, bytes], ttl: float) -> None:
        now = time.time()
        with self._transaction(durable=True) as db:
            db.execute("DELETE FROM codexbridge WHERE expires <= ?", (now,))
            db.executemany("REPLACE INTO codexbridge VALUES (?, ?, ?)", [(k, now + ttl, v) for k, v in entries.items()])

    def delete(self, keys: Sequence[str]) -> None:
        with self._transaction(durable=True) as db:
            db.executemany("DELETE FROM codexbridge WHERE key = ?", [(key,) for key in keys])

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _create_table(self) -> None:
        # Workers that start together race to turn WAL on, and for that lock SQLite does not wait by itself.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                self._db.executescript(_SCHEMA)
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _transaction(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db as db:
            db.execute("PRAGMA synchronous = FULL" if durable else "PRAGMA synchronous = NORMAL")
            yield db


class RedisStore(Store):
    """Redis 6.2 or later, which replicas can share. Each call is one round trip. It needs the `redis` extra."""

    def __init__(self, url: str, *, prefix: str = "codexbridge:") -> None:
        with needs("redis"):
            import redis
        try:
            self._redis = redis.Redis.from_url(
                url, socket_timeout=_PATIENCE_SECONDS, socket_connect_timeout=_PATIENCE_SECONDS
            )
        except ValueError:  # its message can quote a piece of the password
            raise BridgeError("The Redis URL is malformed.", code="bridge.store.invalid") from None
        self._prefix = prefix

    def get(self, keys: Sequence[str], ttl: float) -> list[bytes | None]:
        pipeline = self._redis.pipeline(transaction=False)
        for key in keys:
            pipeline.getex(self._prefix + key, px=ceil(ttl * 1000))
        return list(pipeline.execute())

    def put(self, entries: Mapping[str, bytes], ttl: float) -> None:
        pipeline = self._redis.pipeline()
        for key, value in entries.items():
            pipeline.set(self._prefix + key, value, px=ceil(ttl * 1000))
        pipeline.execute()

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            self._redis.delete(*(self._prefix + key for key in keys))

    def close(self) -> None:
        self._redis.close()


def open_store(address: str) -> Store:
    """The store at `memory`, `sqlite:PATH`, `redis://HOST:PORT/DB` or `rediss://HOST:PORT/DB`."""
    scheme, _, rest = address.strip().partition(":")
    match scheme.lower():
        case "memory" if not rest:
            return MemoryStore()
        case "sqlite" if path := rest.removeprefix("///"):  # SQLAlchemy's spelling
            return SQLiteStore(path)
        case "redis" | "rediss":
            return RedisStore(f"{scheme.lower()}:{rest}")
    # The address is not repeated, as it may hold a password.
    raise BridgeError("A store is memory, sqlite:PATH, redis://… or rediss://….", code="bridge.store.invalid")
