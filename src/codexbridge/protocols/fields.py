"""Small helpers for reading and writing the fields of a request."""

from typing import Any

from msgspec import Struct

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..support.codec import Json


def missing(path: str, field: str) -> RequestError:
    return RequestError("this field is required.", path=f"{path}.{field}")


def other_fields(body: Json, known: frozenset[str]) -> Json:
    return {name: value for name, value in body.items() if name not in known and value is not None}


def report_unknown_fields(objects: list[Json], known: frozenset[str], path: str, log: Diagnostics) -> None:
    if not set().union(*objects) <= known:
        for name in sorted({name for member in objects for name, value in member.items() if value} - known):
            log.dropped("field.unsupported", f"{path}[].{name}", "the field has no counterpart")


def known_fields(wire_type: type[Struct], harmless: str = "") -> frozenset[str]:
    return frozenset((*wire_type.__struct_encode_fields__, *harmless.split()))


def without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def objects_in(value: Any) -> list[Json]:
    """The objects in what should be a list of them. A request that passes through is for the upstream to judge."""
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []


def place_in(user_location: Json | None) -> Json | None:
    return {name: value for name, value in (user_location or {}).items() if name != "type" and value} or None
