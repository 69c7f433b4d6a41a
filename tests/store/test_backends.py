import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from codexbridge import BridgeError
from codexbridge.store import MemoryStore, open_store


def test_values_come_back_exactly_and_in_the_order_asked(store):
    odd = "é'\"; DROP TABLE codexbridge; \0\r\n*"
    store.put({"a": b"old"}, 60)
    store.put({"a": bytes(range(256)), odd: b"b"}, 60)
    assert store.get([odd, "absent", "a", odd, "A"], 60) == [b"b", None, bytes(range(256)), b"b", None]


def test_delete_removes_only_what_it_names(store):
    store.put({"a": b"1", "b": b"2"}, 60)
    store.delete(["a", "absent"])
    assert store.get(["a", "b"], 60) == [None, b"2"]


def test_empty_calls_are_harmless(store):
    store.put({}, 60)
    store.delete([])
    assert store.get([], 60) == []


def test_reading_sets_the_expiry_but_revives_nothing(store):
    store.put({"unread": b"1"}, 0.01)
    store.put({"read": b"2", "kept": b"3"}, 60)
    store.get(["read"], 0.01)
    time.sleep(0.05)
    for _ in range(2):
        assert store.get(["unread", "read", "kept"], 60) == [None, None, b"3"]


def test_threads_share_a_store(store):
    def round_trip(number):
        store.put({str(number): b"%d" % number}, 60)
        return int(store.get([str(number)], 60)[0])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_trip, range(100))) == list(range(100))


def test_memory_drops_what_was_unused_for_longest():
    store, value = MemoryStore(max_bytes=25_000), b"x" * 10_000
    store.put({"a": value, "b": value}, 60)
    store.get(["a"], 60)
    store.put({"c": value}, 60)
    assert store.get(["a", "b", "c"], 60) == [value, None, value]
    with pytest.raises(BridgeError, match="25000 bytes"):
        store.put({"d": value * 3}, 60)
    assert store.get(["a", "c"], 60) == [value, value]


def test_sqlite_is_private_shared_and_swept(tmp_path):
    path = tmp_path / "turns.db"
    with closing(open_store(f"sqlite:{path}")) as one, closing(open_store(f"SQLite:///{path}")) as other:
        one.put({"stale": b"1"}, 0.01)
        time.sleep(0.05)
        one.put({"fresh": b"2"}, 60)
        assert other.get(["fresh"], 60) == [b"2"]
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT key FROM codexbridge").fetchall() == [("fresh",)]


def test_sqlite_waits_for_another_worker_that_is_creating_the_file(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "turns.db")) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")
        opening = pool.submit(open_store, f"sqlite:{path}")
        time.sleep(0.1)
        other.commit()
        with closing(opening.result()) as store:
            assert store.get(["a"], 60) == [None]


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("My notes, not a database.")
    with pytest.raises(BridgeError, match=r"notes\.txt"):
        open_store(f"sqlite:{path}")
    assert path.read_text() == "My notes, not a database."


def test_redis_opens_from_its_url(redis_url):
    with closing(open_store(redis_url)) as one, closing(open_store(redis_url.upper())) as other:
        one.put({"shared": b"1"}, 60)
        assert other.get(["shared"], 60) == [b"1"]


@pytest.mark.parametrize(
    "address", ["", "sqlite:", "memory:1", "pg://u:secret@127.0.0.1", "redis://u:secret/@127.0.0.1"]
)
def test_a_bad_address_is_refused_without_being_repeated(address):
    with pytest.raises(BridgeError) as caught:
        open_store(address)
    assert caught.value.code == "bridge.store.invalid" and "secret" not in str(caught.value)
