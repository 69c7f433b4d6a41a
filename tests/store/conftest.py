from contextlib import closing
from uuid import uuid4

import pytest

from codexbridge.store import RedisStore, open_store


@pytest.fixture(params=["memory", "sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "redis":
        store = RedisStore(request.getfixturevalue("redis_url"), prefix=f"{uuid4()}:")
    else:
        store = open_store("memory" if request.param == "memory" else f"sqlite:{tmp_path / 'turns.db'}")
    with closing(store):
        yield store
