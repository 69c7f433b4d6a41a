"""A client's body on its way in: parsed within the limits, and readied for an upstream of the same protocol."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from .codec import Json, dumps, loads
from .diagnostics import Diagnostics
from .errors import BridgeError, RequestError
from .limits import DEFAULT_LIMITS, Limits
from .protocols import UPSTREAMS
from .protocols.images.multipart import read_form
from .protocols.protocol import checked
from .protocols.responses.backend import fit_to_codex_backend
from .providers import Profile
from .request.envelope import MARK, Opener
from .request.model import Request

RequestBody = bytes | str | Mapping[str, Any]
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


class _Outline(Struct):
    """The fields that we use of a request that passes through. The rest is for the upstream to judge."""

    model: str = ""
    stream: bool | None = None
    stream_options: Json | None = None
    tools: list[Json] | None = None
    text: Json | None = None
    reasoning: Json | None = None


def read_body(given: RequestBody, limits: Limits, form_type: str = "") -> tuple[bytes, Json]:
    """The body as bytes, and as an object of our own that we are free to change."""
    try:
        if isinstance(given, str):
            data = given.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape
        else:
            data = bytes(given) if isinstance(given, (bytes, bytearray, memoryview)) else dumps(given)
        if len(data) > limits.request_bytes:
            message = f"The request is over the limit of {limits.request_bytes} bytes."
            raise RequestError(message, code="request_too_large", status=413)
        is_form = form_type.lower().startswith("multipart/form-data")
        body = read_form(data, form_type) if is_form else loads(data, limits.depth)
    except (ValueError, TypeError, RecursionError) as error:
        raise RequestError(f"The request cannot be read as JSON: {error}", code="invalid_json") from None
    if type(body) is not dict:
        raise RequestError("The request must be a JSON object.", code="invalid_json")
    return data, body


def outline(protocol: str, body: Json) -> Request:
    given = checked(body, _Outline)
    return Request(protocol, given.model, bool(given.stream), body=body)


def ready_to_pass(
    body: Json, data: bytes | None, path: str, profile: Profile, limits: Limits, log: Diagnostics
) -> bytes | None:
    """Fit `body` to a provider of its own protocol. Returns `data`, its first encoding, if that still serves."""
    if data is None or MARK.encode() in data:
        UPSTREAMS[profile.protocol].unwrap(body, Opener(profile.issuer, limits, log))
        data = None
    if profile.codex_backend:
        fit_to_codex_backend(body, log, compacting=path.endswith("/compact"))
        return None
    return data if data and data.startswith(b"{") and not _SURROGATE_ESCAPE.search(data) else None


def strip_envelopes(body: RequestBody, protocol: str) -> dict[str, Any]:
    """A copy of a request without this library's envelopes and ids, for a client that now calls a vendor directly."""
    if protocol not in UPSTREAMS:
        raise BridgeError(
            f"A protocol is one of {', '.join(UPSTREAMS)}, not {protocol!r}.", code="bridge.client.unknown"
        )
    _, copy = read_body(body, DEFAULT_LIMITS)
    UPSTREAMS[protocol].unwrap(copy, Opener("", DEFAULT_LIMITS, Diagnostics()))
    return copy
