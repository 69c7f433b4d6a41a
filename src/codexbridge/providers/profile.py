"""A provider is data."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, Self, TypeAlias

import msgspec

from ..codec import Json
from ..errors import BridgeError
from ..sse import ServerSentEvent

UpstreamProtocol = Literal["responses", "chat", "messages"]
CustomReader: TypeAlias = Callable[[ServerSentEvent, dict[str, Any]], Iterable[Mapping[str, Any]]]
EFFORT_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra")
_UNSET: Any = None


def named(names: str, **renamed: str) -> dict[str, str]:
    """A value for `Profile.fields`: these options under their own names, and those under others."""
    return {**{name: name for name in names.split()}, **renamed}


def levels(names: str, spell: Callable[[str], Json]) -> dict[str, Json]:
    """A value for `Profile.efforts`."""
    return {level: spell(level) for level in names.split()}


THINKING_OFF: Json = {"thinking": {"type": "disabled"}}
_BUDGETS = {"auto": 8192, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 31999}
_ALL_LEVELS = "none minimal low medium high xhigh max"
# What a profile gets where it says nothing: the plain form of its protocol.
_PLAIN: dict[str, Json] = {
    "chat": {
        "fields": named(
            "max_tokens temperature top_p stop seed frequency_penalty presence_penalty parallel_tool_calls"
        ),
        "efforts": levels(_ALL_LEVELS, lambda level: {"reasoning_effort": level}),
        "formats": ("json_object", "json_schema"),
        "call_id_pattern": ".+",
    },
    "responses": {
        "fields": named(
            "temperature top_p parallel_tool_calls store metadata user safety_identifier prompt_cache_key "
            "prompt_cache_retention service_tier truncation",
            max_tokens="max_output_tokens",
            verbosity="text.verbosity",
            reasoning_summary="reasoning.summary",
        ),
        "efforts": levels(_ALL_LEVELS, lambda level: {"reasoning": {"effort": level}}),
        "formats": ("json_object", "json_schema"),
        "call_id_pattern": ".{1,64}",
        "notice_role": "developer",
        "stateful": True,
    },
    "messages": {
        "fields": named(
            "max_tokens temperature top_p top_k cache_control", stop="stop_sequences", user="metadata.user_id"
        ),
        "efforts": {
            "none": THINKING_OFF,
            **{level: {"thinking": {"type": "enabled", "budget_tokens": tokens}} for level, tokens in _BUDGETS.items()},
        },
        "formats": ("json_schema",),
        "call_id_pattern": r"[A-Za-z0-9_-]+",
        "forces_while_thinking": False,
        "samples_while_thinking": False,
        "cache_control": True,
        "opens_with_user": True,
    },
}
_PLAIN_FOR_ALL: Json = {
    "notice_role": "user",
    "stateful": False,
    "forces_while_thinking": True,
    "samples_while_thinking": True,
    "cache_control": False,
    "opens_with_user": False,
}


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What one provider accepts. A field left out takes the plain value for `protocol`.

    Each field is described in the manual's page on providers.
    """

    name: str
    protocol: UpstreamProtocol = "chat"
    base_url: str = ""
    path: str | None = None
    key_variable: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sources: Mapping[str, str] = field(default_factory=dict, repr=False)
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)

    fields: Mapping[str, str] = _UNSET
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    extra_body_when: Mapping[Literal["streaming", "replaying"], Mapping[str, Any]] = field(default_factory=dict)
    max_output_tokens: int | None = None

    efforts: Mapping[str, Mapping[str, Any]] = _UNSET
    thinks_by_default: bool = False
    forces_while_thinking: bool = _UNSET
    thinks_with_tools: bool = True
    samples_while_thinking: bool = _UNSET
    reasoning_field: Literal["as_received", "reasoning_content", "reasoning", "content"] | None = "as_received"
    requires_reasoning: bool = False
    unsigned_call: Mapping[str, Any] | None = None
    think_tags: bool = True

    notice_role: Literal["user", "system", "developer"] = _UNSET
    joins_user_messages: bool = False
    alternates: bool = False
    opens_with_user: bool = _UNSET
    prefill: bool = True
    call_id_pattern: str = _UNSET
    images: Literal["all", "inline", "none"] = "all"
    files: bool = True
    cache_control: bool = _UNSET

    tool_choices: tuple[str, ...] = ("auto", "none", "required", "named")
    max_tools: int | None = None
    bare_refs: bool = False
    formats: tuple[str, ...] = _UNSET
    formats_with_tools: bool = True
    web_search: Literal["openai", "anthropic", "zhipu", "xiaomi"] | None = None
    image_host_model: str = "gpt-5.4-mini"

    repair: bool = False
    stateful: bool = _UNSET
    compacts: bool = False
    counts_tokens: bool = False
    codex_backend: bool = False

    finish_reasons: Mapping[str, str] = field(default_factory=dict)
    reader: CustomReader | None = None
    rewrite: Callable[[Json], Json] | None = None

    def __post_init__(self) -> None:
        if self.protocol not in _PLAIN:
            message = f"A profile's protocol is one of {', '.join(_PLAIN)}, not {self.protocol!r}."
            raise BridgeError(message, code="bridge.profile.invalid", path="protocol")
        for name, value in (_PLAIN_FOR_ALL | _PLAIN[self.protocol]).items():
            if getattr(self, name) is _UNSET:
                object.__setattr__(self, name, value)
        for name in ("reasoning_field", "notice_role", "images", "web_search"):
            try:
                msgspec.convert(getattr(self, name), self.__dataclass_fields__[name].type)
            except msgspec.ValidationError as error:
                raise BridgeError(f"{name}: {error}", code="bridge.profile.invalid", path=name) from None
        try:
            _ = self.accepts_call_id, self._variants  # a mistake should show now, and not on some request
        except re.error as error:
            raise BridgeError(
                f"call_id_pattern: {error}", code="bridge.profile.invalid", path="call_id_pattern"
            ) from None

    def derive(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        if unknown := sorted(changes.keys() - self.__dataclass_fields__.keys()):
            raise BridgeError(f"A profile has no field {unknown[0]!r}.", code="bridge.profile.invalid", path=unknown[0])
        if changes.get("protocol", self.protocol) != self.protocol:
            changes = dict.fromkeys(_PLAIN_FOR_ALL | _PLAIN[self.protocol], _UNSET) | changes
        return replace(self, **changes)

    def for_model(self, model: str) -> Self:
        """This profile under the first entry of `models` whose pattern matches, in any letter case."""
        for pattern, variant in self._variants:
            if fnmatchcase(model.lower(), pattern):
                return variant
        return self

    def thinks_at(self, effort: str | None) -> bool:
        """Whether the model thinks when a client asks for this effort, or for none."""
        return self.thinks_by_default if effort is None else effort != "none"

    def auth_headers(self, api_key: str) -> dict[str, str]:
        """The header that carries a key to this provider."""
        api_key = api_key.strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise BridgeError("The API key holds a character that a header cannot.", code="bridge.key.invalid")
        return {"x-api-key": api_key} if self.protocol == "messages" else {"authorization": f"Bearer {api_key}"}

    @cached_property
    def issuer(self) -> str:
        """The label on this provider's envelopes. Their state returns only to the same name and base URL."""
        return sha256(f"{self.name} {self.base_url.rstrip('/')}".encode()).hexdigest()[:12]

    @cached_property
    def accepts_call_id(self) -> Callable[[str], object]:
        """Tells whether an id fits `call_id_pattern`."""
        return bool if self.call_id_pattern == ".+" else re.compile(self.call_id_pattern, re.DOTALL).fullmatch

    @cached_property
    def _variants(self) -> list[tuple[str, Self]]:
        return [(pattern.lower(), self.derive(**changes, models={})) for pattern, changes in self.models.items()]


def takes_native(profile: Profile, protocol: str) -> bool:
    """Whether items and tools in this protocol's own form can go to the provider as they are."""
    return protocol == profile.protocol and not profile.repair
