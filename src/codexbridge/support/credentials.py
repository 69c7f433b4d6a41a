"""Blanks the credentials that we sent. Providers quote a key that they refuse, and the client must not learn it."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl, unquote, urlsplit

from ..errors import UpstreamError

_BLANK = b"[redacted]"
_SHORTEST = 8  # blanking a dummy key such as "x" would only garble the message
# Any other header or query parameter may hold a secret. Clients act on errors that quote these.
_PUBLIC = (
    "accept",
    "alt",
    "content-type",
    "http-referer",
    "originator",
    "user-agent",
    "x-title",
    "*-beta",
    "*-version",
)


def without_credentials(data: bytes, url: str, headers: Mapping[str, str]) -> bytes:
    """`data` with every credential in `url` and `headers` blanked, whether it is plain, JSON-escaped or URL-encoded."""
    secrets = {secret for secret in _credentials(url, headers) if len(secret) >= _SHORTEST}
    for secret in sorted(secrets, key=len, reverse=True):
        if b"\\" in data or b"%" in data:
            data = re.sub(b"".join(map(_spellings, secret)), _BLANK, data)
        data = data.replace(secret.encode(errors="replace"), _BLANK)
    return data


def blank_error(error: UpstreamError, url: str, headers: Mapping[str, str]) -> UpstreamError:
    """Blank the credentials in each of the error's texts, in place."""
    for field in ("message", "code", "path"):
        if text := getattr(error, field):
            setattr(error, field, without_credentials(text.encode(errors="replace"), url, headers).decode())
    error.args = (error.message,)
    return error


def _credentials(url: str, headers: Mapping[str, str]) -> Iterator[str]:
    try:
        parts = urlsplit(url)
    except ValueError:  # nothing can have been sent to it
        parts = urlsplit("")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if user or password:  # HTTP clients turn these into a Basic header
        yield from (user, password, b64encode(f"{user}:{password}".encode()).decode())
    # A plus sign in a query may stand for itself or for a space.
    query = [*parse_qsl(parts.query), *parse_qsl(parts.query.replace("+", "%2B"))]
    for name, value in [*headers.items(), *query]:
        if not any(fnmatchcase(name.lower(), pattern) for pattern in _PUBLIC):
            yield from value.split()  # the word after a scheme such as Bearer is quoted by itself


def _spellings(character: str) -> bytes:
    """A pattern for one character. JSON that is quoted inside JSON doubles its backslashes."""
    encoded = character.encode(errors="replace")
    percent_escape = b"".join(b"%%%02x" % byte for byte in encoded)
    backslashes = rb"\\{0,7}" if character in '/"\\' else b""
    return rb"(?:%b%b|\\{1,4}u(?i:%04x)|(?i:%b))" % (backslashes, re.escape(encoded), ord(character), percent_escape)
