"""Stored conversations, for `previous_response_id` and `item_reference`."""

from ._backends import MemoryStore, RedisStore, SQLiteStore, Store, open_store
from ._conversations import Conversations, PendingTurn

__all__ = ["Conversations", "MemoryStore", "PendingTurn", "RedisStore", "SQLiteStore", "Store", "open_store"]
