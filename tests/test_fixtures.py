"""Every shipped fixture, for every kind of client or provider."""

import json

import pytest

from codexbridge import Profile
from codexbridge.providers import PROFILES
from codexbridge.testing import CLIENT_PROTOCOLS, UPSTREAM_PROTOCOLS, check, laws, load_cases
from codexbridge.testing.suite import CHECKS, checks_for

CASES = load_cases()
PLAIN = {name: Profile(name=name, protocol=name) for name in UPSTREAM_PROTOCOLS}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def test_every_fixture_states_its_point_its_origin_and_its_meaning():
    assert len(CASES) >= 60
    assert [case.name for case in CASES if not (case.about and case.origin and (case.expected or case.mentions))] == []


@each([case for case in CASES if case.status == 200])
def test_the_checks_find_exactly_the_faults_stated(case):
    assert {finding.rule for finding in check(case.capture, case.protocol) if finding.is_fault} == set(case.faults)


def obeys_the_laws(route, case):
    for name in checks_for(route, case):
        if name != "corruption":  # the slow one, which test_laws.py covers
            CHECKS[name](route, case)


@each([case for case in CASES if case.kind != "request"])
@pytest.mark.parametrize("client", CLIENT_PROTOCOLS)
def test_a_translated_reply_obeys_the_laws(case, client):
    obeys_the_laws(laws.Route(client, PLAIN[case.protocol].derive(repair=client == case.protocol)), case)


@each([case for case in CASES if case.kind != "request" and case.status == 200 and case.protocol in CLIENT_PROTOCOLS])
def test_a_forwarded_reply_obeys_the_laws(case):
    obeys_the_laws(laws.Route(case.protocol, PLAIN[case.protocol]), case)


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_every_built_in_profile_keeps_and_replays_each_turn(profile):
    profile = profile.derive(region="r", project="p", resource="r", framing=PLAIN[profile.protocol].framing)
    route = laws.Route("chat" if profile.protocol == "responses" else "responses", profile)
    for case in CASES:
        if case.protocol == profile.protocol and case.kind != "request" and case.status == 200:
            laws.meaning_is_kept(route, case)
            laws.replay_restores(route, case.capture)


@each([case for case in CASES if case.kind == "request"])
@pytest.mark.parametrize("upstream", UPSTREAM_PROTOCOLS)
def test_a_request_reaches_the_provider(case, upstream):
    laws.request_is_kept(laws.Route(case.protocol, PLAIN[upstream]), json.loads(case.capture), case.mentions)
