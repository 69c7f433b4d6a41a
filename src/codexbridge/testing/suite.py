"""A ready-made pytest suite for a provider: the laws, over a folder of its captures, for every kind of client."""

from collections.abc import Callable, Iterable
from os import PathLike

from codexbridge import Profile
from codexbridge.profile import CustomReader
from codexbridge.support.extras import needs

from . import laws, strategies
from ._cases import Case, load_cases
from ._oracles import PROTOCOLS
from ._turns import Protocol
from .laws import Route

with needs("testing"):
    import pytest
    from hypothesis import HealthCheck, given, settings

__all__ = ["CHECKS", "checks_for", "provider_suite"]

_CUTS = 40


def _chunking(route: Route, case: Case) -> None:
    laws.chunking_is_invisible(route, [bytes([byte]) for byte in case.capture])


def _cuts(route: Route, case: Case) -> None:
    """Cuts at the ends and the middles of lines, spread evenly over a long capture."""
    places, start = [], 0
    for line in case.capture.splitlines(keepends=True):
        places += [start, start + len(line) // 2] if line.strip() else []
        start += len(line)
    for length in [*places[:: len(places) // _CUTS + 1], *places[-6:]]:
        laws.cut_is_not_success(route, case.capture, length)


def _corruption(route: Route, case: Case) -> None:
    @settings(max_examples=20, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(strategies.corruptions(case.capture))
    def holds(capture: bytes) -> None:
        laws.ends_once(route, capture)

    holds()


CHECKS: dict[str, Callable[[Route, Case], object]] = {
    "meaning": laws.meaning_is_kept,
    "chunking": _chunking,
    "ending": lambda route, case: laws.ends_once(route, case.capture),
    "cuts": _cuts,
    "corruption": _corruption,
    "whole": lambda route, case: laws.streamed_equals_whole(route, case.capture),
    "replay": lambda route, case: laws.replay_restores(route, case.capture),
    "promptness": lambda route, case: laws.writes_at_once(route, case.capture),
}
"""What the suite does with each capture, by the name that the test's id ends in."""


def checks_for(route: Route, case: Case) -> list[str]:
    """The `CHECKS` that apply. A forwarded stream keeps its provider's faults, so only its delivery is judged."""
    if case.status != 200:
        return ["meaning"] if route.translates else []
    left_out = [] if route.translates else ["meaning", "whole", "replay"]
    if route.profile.reader and route.profile.rewrite:  # its requests may be in a format that the kit cannot read
        left_out.append("replay")
    return [name for name in CHECKS if name not in left_out]


def provider_suite(
    provider: Profile | CustomReader, captures: str | PathLike[str], *, clients: Iterable[Protocol] = PROTOCOLS
) -> Callable[..., None]:
    """A parametrised test of a profile, or of a reader, on a folder of its replies. Name it `test_...` in a module.

    A request in the folder is passed over.
    """
    profile = provider if isinstance(provider, Profile) else Profile(name="custom", reader=provider)
    routes = [Route(client, profile) for client in clients]
    cases = [case for case in load_cases(captures) if case.kind != "request"]
    if not cases or not routes:
        raise ValueError(f"there is nothing to test: {captures} needs a stream or a reply, and clients a protocol")
    runs = [
        pytest.param(route, case, name, id=f"{case.name}-{route.client}-{name}")
        for case in cases
        for route in routes
        for name in checks_for(route, case)
    ]

    @pytest.mark.parametrize(("route", "case", "check"), runs)
    def test(route: Route, case: Case, check: str) -> None:
        CHECKS[check](route, case)

    return test
