"""What a protocol's folder provides, and the checking of requests that all of them share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ..codec import Json
from ..diagnostics import Diagnostics
from ..errors import RequestError, UpstreamError
from ..limits import Limits
from ..providers.profile import Profile
from ..request.envelope import Opener
from ..request.model import Request
from ..stream.context import Context
from ..stream.machine import Machine
from ..stream.roles import Reader, Writer

T = TypeVar("T")
_LOCATION = re.compile(r"(.*?)(?: - at `\$\.?(.*)`)?", re.DOTALL)


class ClientSide(Struct, frozen=True):
    """How to serve a client that speaks the protocol."""

    path: str
    read_request: Callable[[Json, str, Limits, Diagnostics], Request]  # from the body and the path
    writer: Callable[[Context], Writer]
    error_body: Callable[[RequestError | UpstreamError], Json]


class UpstreamSide(Struct, frozen=True):
    """How to call a provider that speaks the protocol."""

    path: str
    write_request: Callable[[Request, Profile, Diagnostics], Json]
    reader: Callable[[Machine], Reader]
    unwrap: Callable[[Json, Opener], None]  # takes our envelopes out of a request that passes through
    headers: dict[str, str] = {}
    client_headers: tuple[str, ...] = ()  # prefixes of those that pass through


def checked(value: Any, wire_type: type[T], path: str = "") -> T:
    """`value` as wire structs, or a RequestError with the JSON path of what is wrong."""
    try:
        return msgspec.convert(value, wire_type)
    except msgspec.ValidationError as error:
        message, inner = _LOCATION.fullmatch(str(error)).groups("")  # type: ignore[union-attr]
        if missing := re.fullmatch(r"Object missing required field `(.*)`", message):
            message, inner = "this field is required", f"{inner}.{missing[1]}"
        where = f"{path}.{inner}".replace("..", ".").replace(".[", "[").strip(".")
        raise RequestError(f"{message}.", path=where or None) from None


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
