"""Fits written calls to the tools that were offered."""

from typing import TypeAlias

from ...request.context import Context
from ...support.codec import dumps_text, loads
from ..shapes import Shape
from .bodies import PYTHON_WORDS, Value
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


def recover(scanner: Scanner, context: Context) -> list[Recovered]:
    """All the calls that the scanner holds, or none if any of them may not run."""
    recovered = []
    for call in scanner.calls():
        name, arguments = offered_name(call.name, context), call.arguments
        if name not in context.schemas or context.forced_tool not in (None, name):
            return []
        if not isinstance(arguments, str):
            shape = Shape.of(context.schemas[name])
            members = [f"{dumps_text(key)}:{_typed(value, shape.member(key))}" for key, value in arguments.items()]
            arguments = f"{{{','.join(members)}}}"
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


def _typed(value: Value, shape: Shape) -> str:
    """Templates write a string bare and anything else as JSON. So it is JSON if it reads as a type that is allowed."""
    if value.is_string or shape.kinds == {"string"}:
        return dumps_text(value.text)
    source = PYTHON_WORDS.get(value.text.strip(), value.text.strip())
    try:
        kinds = _KINDS.get(type(loads(source)), ())
    except ValueError:
        kinds = ()
    is_json = kinds and ("string" not in shape.kinds or not shape.kinds.isdisjoint(kinds))
    return source if is_json else dumps_text(value.text)
