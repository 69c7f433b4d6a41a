"""Fits written calls to the tools that were offered."""

from typing import TypeAlias

from ...request.context import Context
from ...support.codec import dumps_text, loads
from ..shapes import Shape
from .bodies import Value, as_json
from .scanner import Scanner

Recovered: TypeAlias = tuple[str, str]
"""A call's provider name and its arguments."""

_KINDS = {
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number", "integer"),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
_EMPTY = {frozenset({"array"}): "[]", frozenset({"object"}): "{}"}  # an element with nothing in it


def recover(scanner: Scanner, context: Context) -> list[Recovered]:
    """All the calls that the scanner holds, or none if any of them may not run."""
    recovered = []
    for call in scanner.calls():
        name, arguments = offered_name(call.name, context), call.arguments
        if name not in context.schemas or context.forced_tool not in (None, name):
            return []
        if not isinstance(arguments, str):
            arguments = _object(arguments, Shape.of(context.schemas[name]))
        recovered.append((name, arguments))
    # Markup that the model was shown is a quotation. With prompted tools, though, it is shown its own earlier calls.
    if recovered and context.profile.tools == "native" and context.prompt_mentions(scanner.held.decode().strip()):
        return []
    return recovered


def offered_name(written: str, context: Context) -> str:
    """The provider name of the tool that a model means."""
    if context.tools is None:
        return written
    tool = context.tools.restore(written)
    return context.tools.provider_name(tool.name, tool.kind, tool.namespace)


def _object(value: Value, shape: Shape) -> str:
    members = [f"{dumps_text(key)}:{_typed(member, shape.member(key))}" for key, member in value.members]
    return "{" + ",".join(members) + "}"


def _typed(value: Value, shape: Shape) -> str:
    """Templates write a string bare and anything else as JSON. So it is JSON if it reads as a type that is allowed."""
    if value.members:
        return _nested(value, shape)
    if value.is_string or shape.kinds == {"string"}:
        return dumps_text(value.text)
    source = value.text.strip() or _EMPTY.get(shape.kinds - {"null"}, "")
    if shape.kinds and not _kinds_of(source):  # some templates write Python's `True` and `['a']`
        source = as_json(source)
    kinds = _kinds_of(source)
    is_json = kinds and ("string" not in shape.kinds or not shape.kinds.isdisjoint(kinds))
    return source if is_json else dumps_text(value.text)


def _nested(value: Value, shape: Shape) -> str:
    """A list is written as elements named `item`."""
    is_one_key = len(value.members) == 1 and "object" in shape.kinds and "array" not in shape.kinds
    if is_one_key or any(key != "item" for key, _ in value.members):
        return _object(value, shape)
    return "[" + ",".join(_typed(item, shape.member(None)) for _, item in value.members) + "]"


def _kinds_of(source: str) -> tuple[str, ...]:
    try:
        return _KINDS.get(type(loads(source)), ())
    except ValueError:
        return ()
