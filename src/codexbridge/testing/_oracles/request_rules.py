"""What all vendors refuse in a request."""

import re
from collections import Counter

from .._findings import Finding, Findings
from .._wire import Json, get, is_object, objects, string

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def not_empty(body: Json, key: str) -> Findings:
    if not objects(body, key):
        yield Finding(f"$.{key}", "empty", f"{key} must be an array with at least one entry")


def answer(at: str, waiting: Counter[str], call_id: str) -> Findings:
    if call_id not in waiting:
        yield Finding(at, "pairing", f"the result for {call_id!r} answers no waiting call")
    elif waiting[call_id] > 1:
        waiting[call_id] -= 1
    else:
        del waiting[call_id]


def unanswered(at: str, waiting: Counter[str]) -> Findings:
    yield from (Finding(at, "pairing", f"the call {call_id!r} is not followed by its result") for call_id in waiting)
    waiting.clear()


def call_faults(at: str, call_id: str, function: object) -> Findings:
    if not call_id or not _NAME.fullmatch(string(function, "name")):
        yield Finding(at, "tools", "a call needs an id and a legal name")
    if not is_object(string(function, "arguments")):
        yield Finding(at, "arguments", "arguments must be a JSON object, as a string")


def tool_faults(functions: list[object], schema: str) -> Findings:
    """Checks the function tools; None stands for a tool of another kind."""
    names = set()
    for index, function in enumerate(functions):
        name = string(function, "name")
        if function is not None and (not _NAME.fullmatch(name) or name in names):
            yield Finding(
                f"$.tools[{index}]", "tools", f"the name {name!r} is repeated or not 1 to 64 of [A-Za-z0-9_-]"
            )
        if get(function, schema) and get(function, schema, "type") != "object":
            yield Finding(f"$.tools[{index}]", "tools", f"the root of {schema} must have the type 'object'")
        names.add(name)
