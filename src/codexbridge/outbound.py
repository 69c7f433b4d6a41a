"""The request for the upstream: translated, or passed on to one that speaks the client's protocol."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, TypeVar

from msgspec import Struct

from .codec import Json, dumps
from .diagnostics import Diagnostic, Diagnostics
from .errors import RequestError
from .limits import Limits
from .protocols import CLIENTS, UPSTREAMS
from .protocols.protocol import checked
from .protocols.responses.backend import fit_to_codex_backend
from .protocols.responses.passing import needs_the_bridge
from .providers.profile import Profile, takes_native
from .request.adapt import Plan, adapt
from .request.envelope import MARK, Opener
from .request.model import Request
from .request.options import CommonOptions

Body = TypeVar("Body", covariant=True)
_SIDE_ROUTES = ("/compact", "/count_tokens")
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


@dataclass(slots=True)
class AdaptedRequest(Generic[Body]):
    """What to POST to the upstream. `url` is the profile's base URL and `path`; `body` is `json`, encoded.

    `diagnostics` names what the request lost on the way.
    """

    path: str
    url: str
    headers: dict[str, str] = field(repr=False)
    json: Body = field(repr=False)
    body: bytes = field(repr=False)
    diagnostics: tuple[Diagnostic, ...] = ()


class Inbound(Struct):
    protocol: str
    path: str
    headers: dict[str, str]
    body: Json
    data: bytes | None  # the body as the client encoded it, unless it has been changed since


class Outbound(Struct):
    adapted: AdaptedRequest[Any]
    request: Request  # what the reply's writer may know of it
    plan: Plan | None  # None where it passes through


class _Outline(Struct):
    """The fields that we use of a request that passes through. The rest is for the upstream to judge."""

    model: str = ""
    stream: bool | None = None
    stream_options: Json | None = None
    tools: list[Json] | None = None
    text: Json | None = None
    reasoning: Json | None = None


def speaks(profile: Profile, protocol: str) -> bool:
    return takes_native(profile, protocol) and profile.reader is None


def prepare(inbound: Inbound, profile: Profile, limits: Limits, log: Diagnostics) -> Outbound:
    passes = speaks(profile, inbound.protocol)
    if passes and inbound.protocol == "responses":
        passes = not needs_the_bridge(inbound.body, inbound.path, profile)
    if inbound.path.endswith("/count_tokens") and not (passes and profile.counts_tokens):
        raise RequestError(f"{profile.name} does not count tokens.", code="unsupported_route", status=404)
    outbound = (_passed if passes else _translated)(inbound, profile, limits, log)
    outbound.request.from_codex = "client_metadata" in inbound.body or _names_codex(inbound.headers)
    return outbound


def _names_codex(headers: dict[str, str]) -> bool:
    return bool(headers) and "codex" in f"{headers.get('originator')} {headers.get('user-agent')}".lower()


def _translated(inbound: Inbound, profile: Profile, limits: Limits, log: Diagnostics) -> Outbound:
    request = CLIENTS[inbound.protocol].read_request(inbound.body, inbound.path, limits, log)
    if request.options:
        checked(request.options, CommonOptions)
    if inbound.protocol == "images":
        request.model = profile.image_host_model
    plan = adapt(request, profile, limits, log)
    body = UPSTREAMS[profile.protocol].write_request(request, profile, log)
    request.items, request.history, request.tools = [], [], []  # an open stream has no use for them
    return Outbound(_addressed(body, None, "", profile, log), request, plan)


def _passed(inbound: Inbound, profile: Profile, limits: Limits, log: Diagnostics) -> Outbound:
    side, body, data = UPSTREAMS[profile.protocol], dict(inbound.body), inbound.data
    given = checked(body, _Outline)
    route = next((route for route in _SIDE_ROUTES if inbound.path.endswith(route)), "")
    if data is None or MARK.encode() in data:
        side.unwrap(body, Opener(profile.issuer, limits, log))
        data = None
    if profile.codex_backend:
        fit_to_codex_backend(body, log, compacting=route == "/compact")
        data = None
    is_clean = data is not None and data.startswith(b"{") and not _SURROGATE_ESCAPE.search(data)
    adapted = _addressed(body, data if is_clean else None, route, profile, log)
    for name, value in inbound.headers.items():
        if name.startswith(side.client_headers) and value.isascii() and value.isprintable():
            adapted.headers[name] = value
    return Outbound(
        adapted,
        Request(
            inbound.protocol, given.model, bool(given.stream), items_path="input" if "input" in body else "messages"
        ),
        None,
    )


def _addressed(body: Json, data: bytes | None, route: str, profile: Profile, log: Diagnostics) -> AdaptedRequest[Any]:
    if profile.rewrite is not None:
        body, data = profile.rewrite(body), None
    side = UPSTREAMS[profile.protocol]
    path = (profile.path or side.path) + route
    headers = {"content-type": "application/json", **side.headers, **profile.headers}
    return AdaptedRequest(path, _url(profile.base_url, path), headers, body, data or dumps(body), tuple(log))


@lru_cache(64)
def _url(base_url: str, path: str) -> str:
    base, mark, query = base_url.partition("?")  # Azure's has an api-version
    base = base.rstrip("/").removesuffix("/v1") if path.startswith("/v1/") else base.rstrip("/")
    return base + path + mark + query
