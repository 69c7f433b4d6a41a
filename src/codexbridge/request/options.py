"""Sampling options and reasoning effort, spelled as the profile says."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from msgspec import Struct

from ..diagnostics import Diagnostics
from ..profile import EFFORT_LEVELS, Profile
from ..support.codec import Json
from .model import Reasoning, Request

_LONGEST_LABEL = 64  # OpenAI's limit for the labels below; Claude Code's user id is longer
_LABELS = ("user", "safety_identifier", "prompt_cache_key")
_SAMPLING = ("temperature", "top_p", "top_k")
# Asking for what a provider does anyway loses nothing.
_DEFAULTS = {
    "parallel_tool_calls": True,
    "store": False,
    "n": 1,
    "logprobs": False,
    "top_logprobs": 0,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "service_tier": "auto",
    "truncation": "disabled",
    "reasoning_summary": "auto",
}


class CommonOptions(Struct):
    """The types of the options that have one name in every protocol that has them."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    top_logprobs: int | None = None
    max_tokens: int | None = None
    max_tool_calls: int | None = None
    parallel_tool_calls: bool | None = None
    store: bool | None = None
    stop: str | list[str] | None = None
    metadata: Json | None = None
    cache_control: Json | None = None
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    service_tier: str | None = None
    truncation: str | None = None
    verbosity: str | None = None


def write_options(body: Json, request: Request, profile: Profile, log: Diagnostics) -> None:
    """Add the request's options and effort, and the profile's constants, to an upstream body."""
    thinking = profile.thinks_at(request.effort)
    if request.cache_key and "prompt_cache_key" in profile.fields:
        request.options.setdefault("prompt_cache_key", request.cache_key)
    for name, value in request.options.items():
        path = request.option_paths.get(name, name)
        wire_name = profile.fields.get(name)
        if wire_name is None or (thinking and name in _SAMPLING and not profile.samples_while_thinking):
            if _DEFAULTS.get(name) != value:
                log.dropped("option.unsupported", path, f"{profile.name} does not take it here")
            continue
        if name in _LABELS and isinstance(value, str) and len(value) > _LONGEST_LABEL:
            value = sha256(value.encode()).hexdigest()
        elif name == "max_tokens" and profile.max_output_tokens and value > profile.max_output_tokens:
            log.degraded("option.clamped", path, f"{profile.name} writes at most {profile.max_output_tokens} tokens")
            value = profile.max_output_tokens
        outer, _, inner = wire_name.partition(".")
        body[outer] = {**body.get(outer, {}), inner: value} if inner else value
    if profile.extra_body:
        merge(body, profile.extra_body)
    for condition, fields in profile.extra_body_when.items():
        if request.streaming if condition == "streaming" else Reasoning in map(type, request.items):
            merge(body, fields)
    if request.effort is not None:
        merge(body, _effort_fields(request.effort, request.option_paths.get("effort", "effort"), profile, log))


def effort_for(budget: int | None) -> str:
    """The level that a thinking budget stands for."""
    return "auto" if not budget else "low" if budget <= 2048 else "medium" if budget <= 8192 else "high"


def kept_cache_mark(mark: Json | None, profile: Profile, log: Diagnostics) -> Json | None:
    if mark and not profile.cache_control:
        log.dropped("cache.unsupported", "cache_control", f"{profile.name} takes no cache marks")
        return None
    return mark


def merge(body: Json, fields: Mapping[str, Any]) -> None:
    """Add `fields` at any depth. None removes a field."""
    for key, value in fields.items():
        if isinstance(value, dict):
            known = body.get(key)
            body[key] = inner = dict(known) if isinstance(known, dict) else {}
            merge(inner, value)
        elif value is None:
            body.pop(key, None)
        else:
            body[key] = list(value) if isinstance(value, list) else value


def _effort_fields(effort: str, path: str, profile: Profile, log: Diagnostics) -> Mapping[str, Any]:
    if effort in profile.efforts:
        return profile.efforts[effort]
    level = effort
    offered = [level for level in EFFORT_LEVELS[1:] if level in profile.efforts]
    if effort in EFFORT_LEVELS and offered:
        rank = EFFORT_LEVELS.index
        level = min(reversed(offered), key=lambda level: abs(rank(level) - rank(effort)))
        log.degraded("effort.nearest", path, f"{profile.name} lacks {effort!r}, so {level!r} was sent")
    if level not in profile.efforts and effort != "auto":
        log.dropped("effort.unsupported", path, f"{profile.name} takes no effort {effort!r}")
    return profile.efforts.get(level, {})
