"""Reads the figures in a refusal of a token limit, to find a limit that fits."""

import re

from msgspec import Struct

from .refusal import Refusal
from .window import estimate_input

_SMALLEST_ANSWER = 512  # with less room than this, the client does better to shorten its conversation
_NUMBER = r"(?a)(?<![\w./-])\d{2,9}(?![\w-]|\.\d)"
_WINDOWS = (
    r"(?:<=|>) ?(\d{3,9})",
    r"(\d{3,9})[ -]tokens? (?:context|window)",
    r"(?:context|window|model.len|total.tokens)\D{0,40}(\d{3,9})",
)
_LIMIT = r"max(imum)?( \w+)? tokens|(output|completion)( tokens?)?"
_INPUT = r"inputs?|prompt|messages|requested|total"
_TOO_HIGH = (
    r"too (large|high|big)|at most|(less|lower|greater|larger) (than|or)|exceed\w*|range|between|maximum|above|up to"
    r"|(must|should) be in|stream|streaming"
)


class FittingLimit(Struct, frozen=True):
    limit: int
    window: int | None = None  # given where the limit fits only beside this request's input


def fitting_limit(refusal: Refusal, limit: int) -> FittingLimit | None:
    """A lower limit that the provider would take, or None if the limit is not the cause."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", refusal.message.lower())
    numbers = {int(number) for number in re.findall(_NUMBER, text)}
    window = next((int(found[1]) for pattern in _WINDOWS if (found := re.search(pattern, text))), None)
    if window and (refusal.is_overflow or refusal.says("context|window|model len", _LIMIT)):
        used = _input_tokens(refusal, numbers - {window, limit}, limit)
        if used is not None or not refusal.says("less than or equal"):
            return _beside_input(refusal, limit, window, used)
    is_about_the_limit = refusal.says(_LIMIT) and (refusal.says(_TOO_HIGH) or "<=" in text)
    lower = [number for number in numbers if _SMALLEST_ANSWER <= number < limit]
    if is_about_the_limit and lower and not refusal.says("budget|prompt|messages|per minute|credits"):
        highest = max(lower)
        return FittingLimit(highest - 1 if refusal.says(f"{highest} exclusive") else highest)
    return None


def _input_tokens(refusal: Refusal, numbers: set[int], limit: int) -> int | None:
    """`numbers` are the input's size, or its parts, and perhaps the total with the output."""
    if not numbers or not refusal.says(_INPUT):
        return None
    largest = max(numbers)
    parts = numbers - {largest}
    if parts:
        is_total = largest - limit in (sum(parts), *parts)
    else:
        is_total = largest > limit and refusal.says(rf"(requested|total of)( about)? {largest}(?! (input|prompt))")
    return largest - limit if is_total else largest


def _beside_input(refusal: Refusal, limit: int, window: int, used: int | None) -> FittingLimit | None:
    if used is None and not refusal.says(_LIMIT):
        return None
    if used is None or refusal.says("at least"):  # vLLM stops counting as soon as the request is too long
        used = max(used or 0, estimate_input(refusal.context.request_body))
        if window - used > 0.9 * limit:  # our estimate is too low, or the provider would not have refused
            used = window - limit // 2
    room = window - used
    return FittingLimit(room, window) if _SMALLEST_ANSWER <= room < limit else None
