"""From a client's body to the upstream's: translated, or forwarded to a provider of the client's own protocol."""

import re
from collections.abc import Mapping

from msgspec import Struct

from ..errors import RequestError
from ..profile import Profile, takes_native
from ..request.context import Context
from ..request.envelope import MARK, Opener
from ..support.codec import Json, dumps
from ..support.validation import checked
from . import UPSTREAMS

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")

# The fields that routing, a hook or the guard of stored turns may have found absent.
_CHECKED = """model stream previous_response_id input messages contents instructions system systemInstruction
    tools""".split()


class _Outline(Struct):
    """The fields that we use of a forwarded request. The rest is for the upstream to judge."""

    model: str = ""
    stream: bool | None = None
    stream_options: Json | None = None


def can_forward(profile: Profile, client: str) -> bool:
    needs_reading = profile.reader is not None or profile.tools == "prompted" or profile.labels_state
    return takes_native(profile, client) and not needs_reading


def forward(body: Json, data: bytes | None, headers: Mapping[str, str], context: Context) -> bytes | None:
    """Change `body` as far as it must be. `data` is the client's encoding of it, which is returned if it can go up."""
    forwarding = UPSTREAMS[context.client].forwarding
    streaming = context.target.streaming
    context.streaming = bool(checked(body, _Outline).stream if streaming is None else streaming)
    if data is None or MARK.encode() in data:
        forwarding.unwrap(body, Opener(context.profile.issuer, context.limits, context.log))
        data = None
    families = tuple(name for name in forwarding.request_headers if name.endswith("-"))
    for name, value in headers.items():
        if (
            (name in forwarding.request_headers or name.startswith(families))
            and value.isascii()
            and value.isprintable()
        ):
            context.headers[name] = _with_own(name, value, context)
    _refuse_other_case(body)
    is_changed = forwarding.fit(body, context)
    return None if is_changed or data is None or not _says_only(data, body) else data


def _with_own(name: str, value: str, context: Context) -> str:
    """A list of beta features joins the profile's. Any other header of the user's profile applies last."""
    own = context.profile.headers.get(name)
    if own is None:
        return value
    flags = dict.fromkeys(flag.strip() for flag in f"{own},{value}".split(","))
    return ",".join(flags) if name.endswith("-beta") else own


def _refuse_other_case(body: Json) -> None:
    """Servers written in Go match keys in any letter case, so `Model` would get past what we checked in `model`."""
    spellings = {name.casefold(): name for name in _CHECKED}
    for name in body:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            raise RequestError(
                f"it differs from {other} only in letter case. Send it once, as the API spells it.", path=name
            )


def _says_only(data: bytes, body: Json) -> bool:
    """Whether every JSON parser would read `data` as we did. Parsers disagree on a key that is given twice."""
    if not data.startswith(b"{") or _SURROGATE_ESCAPE.search(data):
        return False
    # A key that we dropped as a repeat takes its quotation marks with it.
    return data.count(b'"') + data.count(rb"\u0022") == dumps(body).count(b'"')
