"""The arguments of a call that Vertex AI streams as values at JSON paths."""

import re
from typing import Any

from ...support.codec import Json, check_depth
from .reply_wire import PartialArgument

_STEP = re.compile(r"""\.([^.\[]+)|\['([^']*)'\]|\["([^"]*)"\]|\[([0-9]+)\]""")


def assemble(arguments: Json, pieces: list[PartialArgument], depth: int) -> Json:
    """Add the pieces to `arguments`, or raise ValueError. A string may come in several."""
    by_path: dict[str, list[PartialArgument]] = {}
    for piece in pieces:
        by_path.setdefault(piece.json_path, []).append(piece)
    for path, found in by_path.items():
        last = found[-1]
        value: Any = last.bool_value if last.number_value is None else last.number_value
        if any(piece.string_value is not None for piece in found):
            value = "".join([piece.string_value or "" for piece in found])
        _put(arguments, _steps(path), value)
    check_depth(arguments, depth)
    return arguments


def _steps(path: str) -> list[str | int]:
    if _STEP.sub("", path) != "$":
        raise ValueError("an argument's JSON path is malformed")
    return [int(index) if index else "".join(names) for *names, index in _STEP.findall(path)]


def _put(node: Any, steps: list[str | int], value: Any) -> None:
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        member = value if following is None else [] if isinstance(following, int) else {}
        if isinstance(step, str):
            node = node.setdefault(step, member)
            continue
        if step == len(node):
            node.append(member)
        node = node[step]
