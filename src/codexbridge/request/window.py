"""Keeps a request's token limit within what the model can write and hold."""

import re
from math import ceil

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..profile import Profile
from ..support.codec import Json, dumps
from .paths import put, value_at

LIMIT_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Code takes about 3.5 bytes a token and prose about 4. We leave room by the first, and refuse only by the second.
_DENSE_TEXT, _PLAIN_TEXT = 3.5, 4
_TOKENS_FOR_MEDIA = 1000  # an image, a file or encrypted reasoning costs far less than its base64 suggests
_BASE64 = rb'[",][\w+/=-]{1000,}"'
# What tokenizers keep apart: line breaks, words, single digits, signs that lead no word, and other scripts.
_PIECE = rb"(?:\\[nrt])+|[A-Z]?[a-z]{1,12}|[A-Z]{1,4}|\d|[!-/:-@\[\]-`{-~]{1,4}(?![a-z])|[\x80-\xff]{1,4}"
_TOKENS_PER_PIECE = 1.1
SMALLEST_BUDGET = 1024  # for Claude's thinking
_SMALLEST_SHARE = 16  # the estimate may be too high, so an answer always gets a sixteenth of the window


def estimate_input(data: bytes, bytes_per_token: float = _DENSE_TEXT) -> int:
    """Roughly how many tokens an encoded request holds."""
    text, media = re.subn(_BASE64, b"", data)
    return ceil(len(text) / bytes_per_token) + media * _TOKENS_FOR_MEDIA


def limit_paths(body: Json, profile: Profile) -> list[str]:
    """Where the body has a token limit. A forwarded one may use another name than the profile, or two."""
    paths = dict.fromkeys((profile.fields.get("max_tokens", "max_tokens"), *LIMIT_NAMES))
    return [path for path in paths if type(value_at(body, path)) in (int, float)]


def fit_token_limit(body: Json, profile: Profile, log: Diagnostics, clients_path: str | None = None) -> bool:
    """Lower the limit of a finished body if need be, and tell whether it changed."""
    highest = profile.max_output_tokens
    reason = f"{profile.name} writes at most {highest} tokens"
    if profile.context_window:
        room = _room_for_output(dumps(body), profile.context_window, profile)
        if highest is None or room < highest:
            highest, reason = room, f"a window of {profile.context_window} tokens leaves room for about {room}"
    too_high = [path for path in limit_paths(body, profile) if value_at(body, path) > highest] if highest else []
    for path in too_high:
        log.degraded("option.clamped", clients_path or path, reason)
        put(body, path, highest)
    return bool(too_high)


def budget_within(limit: int) -> int:
    """The most that Claude may think under a token limit. The budget counts toward the limit."""
    return max(SMALLEST_BUDGET, int(0.8 * limit))


def _estimate_overflow(data: bytes, window: int) -> int | None:
    """The size of a request that would not fit. Numbers, hashes and listings hold far more tokens than bytes show."""
    tokens = estimate_input(data, _PLAIN_TEXT)
    if tokens < window < len(data) * _TOKENS_PER_PIECE:  # counting is slow, so it is done only where it can matter
        text, media = re.subn(_BASE64, b"", data)
        tokens = ceil(re.subn(_PIECE, b"", text)[1] * _TOKENS_PER_PIECE) + media * _TOKENS_FOR_MEDIA
    return tokens if tokens >= window else None


def _room_for_output(data: bytes, window: int, profile: Profile) -> int:
    if profile.truncates and (tokens := _estimate_overflow(data, window)):
        raise RequestError(
            f"The prompt is too long: about {tokens} tokens > {window} maximum, and {profile.name} would silently "
            "cut it. Shorten the conversation, or load the model with a larger context window.",
            code="context_length_exceeded",
        )
    return max(window - estimate_input(data), window // _SMALLEST_SHARE, 1)
