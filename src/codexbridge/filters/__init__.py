"""Filters stand between a reader and the machine. Each is one file, and none knows a protocol."""

from ..request.context import Context
from ..stream.moves import Moves
from .think_tags import ThinkTags


def with_filters(machine: Moves, context: Context) -> Moves:
    """The first of the filters that this exchange needs. They are added from the machine backwards."""
    first = machine
    if context.profile.think_tags:
        first = ThinkTags(context, first)
    return first
