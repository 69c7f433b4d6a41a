"""A helpful error for an optional dependency that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports that `extra` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"install codexbridge with its '{extra}' extra (in a clone: pip install '.[{extra}]')"
        raise ModuleNotFoundError(f"{error.name} is missing: {advice}", name=error.name) from None
