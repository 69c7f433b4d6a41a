"""Small helpers for reading and writing the fields of a request."""

from itertools import filterfalse
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..request.forwarded import objects_in as objects_in
from ..request.paths import value_at
from ..support.codec import Json
from ..support.validation import checked

T = TypeVar("T")
_COUNTS = ("n", "top_k", "seed", "top_logprobs", "max_tool_calls", "partial_images", "output_compression")


def missing(path: str, field: str) -> RequestError:
    return RequestError("this field is required.", path=f"{path}.{field}")


def read_fields(body: Json, wire_type: type[T]) -> T:
    """The body as wire structs, or a RequestError with the JSON path of what is wrong."""
    try:
        return msgspec.convert(body, wire_type)
    except msgspec.ValidationError:
        return checked(_with_whole_counts(body), wire_type)


def other_fields(body: Json, known: frozenset[str]) -> Json:
    if known.issuperset(body):
        return {}
    return _with_whole_counts({name: value for name, value in body.items() if name not in known and value is not None})


def _with_whole_counts(fields: Json) -> Json:
    """A client that computes a count may send `4096.0`. It can stand at the top, or in the settings for thinking."""
    whole: Json = {}
    for name, value in fields.items():
        if type(value) is float and value.is_integer() and (name.endswith("_tokens") or name in _COUNTS):
            whole[name] = int(value)
        elif name in ("thinking", "reasoning") and type(value) is dict:
            whole[name] = _with_whole_counts(value)
    return fields | whole


def report_unknown_fields(objects: list[Json], known: frozenset[str], path: str, log: Diagnostics) -> None:
    for member in filterfalse(known.issuperset, objects):
        for name, value in member.items():
            if value and name not in known:
                log.dropped("field.unsupported", f"{path}[].{name}", "the field has no counterpart")


def known_fields(wire_type: type[Struct], harmless: str = "") -> frozenset[str]:
    return frozenset((*wire_type.__struct_encode_fields__, *harmless.split()))


def without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def text_at(holder: Json, path: str) -> str | None:
    return value if isinstance(value := value_at(holder, path), str) else None


def place_in(user_location: Json | None) -> Json | None:
    return {name: value for name, value in (user_location or {}).items() if name != "type" and value} or None
