"""A client's body on its way in: parsed within the limits."""

from collections.abc import Mapping
from typing import Any

from .codec import Json, dumps, loads
from .diagnostics import Diagnostics
from .errors import BridgeError, RequestError
from .limits import DEFAULT_LIMITS, Limits
from .protocols import UPSTREAMS
from .protocols.images.multipart import read_form
from .request.envelope import Opener

RequestBody = bytes | str | Mapping[str, Any]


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


def strip_envelopes(body: RequestBody, protocol: str) -> dict[str, Any]:
    """A copy of a request without this library's envelopes and ids, for a client that now calls a vendor directly."""
    if protocol not in UPSTREAMS:
        raise BridgeError(
            f"A protocol is one of {', '.join(UPSTREAMS)}, not {protocol!r}.", code="bridge.client.unknown"
        )
    _, copy = read_body(body, DEFAULT_LIMITS)
    UPSTREAMS[protocol].unwrap(copy, Opener("", DEFAULT_LIMITS, Diagnostics()))
    return copy
