"""Makes an `UpstreamError` of the many ways in which providers fail."""

import re
import string
from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Any

from ..errors import UpstreamError
from .codec import Json, dumps_text, loads

_LONGEST_MESSAGE = 4000
_WORD_CHARACTERS = string.ascii_letters + string.digits + "-_.+/="
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|context_window_exceeded|maximum (context|prompt) length"
    r"|(prompt|input) (is )?too long|exceed\w* .{0,60}(context.(length|size|window|limit)|model token limit)"
    r"|context.(length|size|window).{0,40}exceed|input token count.{0,40}exceeds|range of input length"
    r"|prompt exceeds max length|reduce the length of the messages|too large for model with"
    r"|(longer|greater) than the .{0,20}(context|model) length|input.{0,60}exceeds? the maximum allowed (input )?length"
    r"|context length of only|max_new_tokens. must be|prompt token count.{0,40}exceeds|prompt 超长",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient.(quota|balance)|usage_limit_reached|credit balance is too low|billing_error", re.IGNORECASE
)
_WAIT = re.compile(r"(?:try again|retry) (?:in|after) (?:(\d{1,4})m)?(\d{1,6}(?:\.\d+)?) ?(ms|s)", re.IGNORECASE)
# An error inside a 200 stream has no status of its own.
_STATUS_OF_KIND = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "content_policy_violation": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "slow_down": 429,
    "insufficient_quota": 429,
    "server_is_overloaded": 503,
    "overloaded_error": 529,
}


def read_error_body(
    body: bytes, status: int | None = None, headers: Mapping[str, str] | None = None, now: float = 0
) -> UpstreamError:
    """The error in a whole body: JSON of any known shape, an SSE frame, HTML or plain text."""
    if status is not None and status < 400:  # a redirect is no status to hand to a client
        status = 502
    try:
        found = loads(body[max(0, body.find(b"data:", 0, 20)) :].strip().removeprefix(b"data:"))
    except ValueError:
        found = _readable(clipped(body[:65537].decode(errors="replace"), 65536))
    error = read_error(found or f"The upstream answered {status or 200} with an empty body.", status)
    if (wait := _wait_in_headers(headers or {}, now)) is not None:
        error.retry_after = wait
    return error


def read_error(found: Any, status: int | None = None) -> UpstreamError:
    """The error in parsed JSON."""
    if isinstance(found, list) and found:  # Gemini wraps the body in a list
        found = found[0]
    fields: Json = found if isinstance(found, dict) else {"message": found}
    if isinstance(fields.get("error"), dict):
        fields = fields["error"]
    message = clipped(_message(fields) or dumps_text(found), _LONGEST_MESSAGE)
    names = [name for key in ("code", "type") if isinstance(name := fields.get(key), str) and not name.isdigit()]
    status = status or _status(fields, names)
    evidence = " ".join([*names, message])
    if status == 402 or _QUOTA.search(evidence):
        code = "insufficient_quota"
    elif status == 429 or "rate_limit_exceeded" in names:  # Groq reports a token rate limit as 413
        code = "rate_limit_exceeded"
    elif _OVERFLOW.search(evidence):
        code, status = "context_length_exceeded", 400
    else:
        own = names and names[0] == fields.get("code") and re.fullmatch(r"[\w.-]{1,64}", names[0])
        code = names[0] if own else "server_error" if status >= 500 else "invalid_request"
    param = fields.get("param")
    path = param if isinstance(param, str) and " " not in param else None
    return UpstreamError(message, code=code, path=path, status=status, retry_after=_wait_in(message, fields))


def clipped(text: str, length: int) -> str:
    """Never cuts a word, as the first half of a key would no longer be recognised and blanked."""
    return text if len(text) <= length else (text[:length].rstrip(_WORD_CHARACTERS) or text[:40]) + "…"


def _message(fields: Json) -> str:
    metadata, param = fields.get("metadata"), fields.get("param")
    sources = [fields.get(key) for key in ("message", "error", "detail", "msg", "status_msg", "details")]
    sources.append(metadata.get("raw") if isinstance(metadata, dict) else None)  # OpenRouter
    sources.append(param if isinstance(param, str) and " " in param else None)  # Xiaomi
    return ": ".join(dict.fromkeys(filter(None, map(_words, sources))))


def _words(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(filter(None, map(_words, value[:20])))
    if isinstance(value, dict):
        where = ".".join(map(str, value["loc"])) if isinstance(value.get("loc"), list) else ""
        return f"{_message(value)} ({where})" if where else _message(value)
    return _readable(value) if isinstance(value, str) else ""


def _readable(text: str) -> str:
    """`text`, or the gist of it if it is a web page."""
    if not re.search(r"<(!doctype|html)", text[:2000], re.IGNORECASE):
        return text.strip()
    title = re.search(r"<title[^<>]*>([^<]+)", text, re.IGNORECASE)
    gist = title[1] if title else re.sub(r"<[^<>]*>", " ", text)
    return f"The upstream sent a web page: {clipped(' '.join(gist.split()), 200)}"


def _status(fields: Json, names: list[str]) -> int:
    if "tool_use_failed" in names:  # Groq's 400 for the model's own bad call, which a retry can cure
        return 502
    for key in ("code", "status", "status_code"):
        if re.fullmatch(r"[45][0-9][0-9]", str(fields.get(key))):
            return int(fields[key])
    return next((_STATUS_OF_KIND[name] for name in names if name in _STATUS_OF_KIND), 502)


def _wait_in(message: str, fields: Json) -> float | None:
    details = fields["details"] if isinstance(fields.get("details"), list) else []  # Gemini's
    delays = [
        f"retry in {detail['retryDelay']} " for detail in details if isinstance(detail, dict) and "retryDelay" in detail
    ]
    if not (wait := _WAIT.search("".join([*delays, message]))):
        return None
    return 60 * int(wait[1] or 0) + float(wait[2]) / (1000 if wait[3] == "ms" else 1)


def _wait_in_headers(headers: Mapping[str, str], now: float) -> float | None:
    values = {name.lower(): value.strip() for name, value in headers.items()}
    for name, per_second in ("retry-after-ms", 1000), ("retry-after", 1):
        if re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", values.get(name, "")):
            return float(values[name]) / per_second
    if "retry-after" not in values:
        return None
    from email.utils import parsedate_to_datetime  # slow to import, and a date here is rare

    try:
        return max(0, parsedate_to_datetime(values["retry-after"]).timestamp() - now)
    except (ValueError, OverflowError):
        return None


def interrupted(cause: BaseException | str) -> UpstreamError:
    """The error for a link that broke."""
    if isinstance(cause, UpstreamError):
        return cause
    if isinstance(cause, BaseException):
        cause = f"The upstream's reply broke off: {type(cause).__name__}: {cause}".removesuffix(": ")
    return UpstreamError(cause, code="stream_interrupted")


def unreadable(fault: Exception, data: bytes) -> UpstreamError:
    """The error for `data`, on which a reader raised `fault`."""
    if isinstance(fault, UpstreamError):
        return fault
    if data.removeprefix(BOM_UTF8).lstrip().startswith((b"<", b"[{", b"[\n", b'{"error"')):
        return read_error_body(data)
    message = clipped(f"The upstream's reply is unreadable: {type(fault).__name__}: {fault}", 500)
    error = UpstreamError(message, code="invalid_reply")
    error.__cause__ = fault
    return error
