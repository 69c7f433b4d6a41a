"""Rewrites the strings inside parsed JSON."""

from collections.abc import Callable, Collection
from typing import Any

PROSE_KEYS = frozenset(
    {"text", "content", "refusal", "thinking", "reasoning", "summary", "revised_prompt"}
    | {"query", "queries", "title", "url", "cited_text", "snippet"}
    | {"arguments", "code", "output", "error", "stdout", "stderr"}
)
"""Where the protocols keep words, as opposed to types, ids and signatures."""


def map_strings(value: Any, change: Callable[[str], str], keys: Collection[str] | None = None, key: str = "") -> Any:
    """A copy of `value` with `change` applied to each string, or only to those that stand under one of `keys`."""
    if isinstance(value, str):
        return change(value) if keys is None or key in keys else value
    if isinstance(value, dict):
        keys = None if key == "input" else keys  # a tool's input has whatever keys the tool chose
        return {name: map_strings(member, change, keys, name) for name, member in value.items()}
    if isinstance(value, list):
        return [map_strings(member, change, keys, key) for member in value]
    return value
