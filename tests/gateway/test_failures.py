"""A failure can be explained from the log, and replayed from its capture."""

import json
import shlex
from datetime import datetime

import pytest

from codexbridge import get_profile
from codexbridge.cli import main
from codexbridge.testing import Failure, Paced, Turn, load_cases
from codexbridge.testing.laws import Route
from codexbridge.testing.suite import CHECKS, checks_for
from tests.gateway.rig import by, gateway_of
from tests.integrations.rig import LONG, eventually, question, understood, unused_url

ALICE = {"alice": {"key": "alice-secret"}}


def saved(folder, count=1):
    eventually(lambda: len(list(folder.glob("*/cases.toml"))) >= count)
    return sorted(folder.iterdir())


def test_the_log_says_when_who_and_why_under_the_id_that_the_client_got(upstream, logged):
    with gateway_of(upstream([Failure(500, "CUDA out of memory with upstream-key")]), keys=ALICE) as client:
        reply = client.post("/v1/responses", json=question(), headers=by("alice-secret"))
        [line] = logged(1)
    assert (line["request_id"], line["user"]) == (reply.headers["x-request-id"], "alice")
    assert line["message"].startswith("CUDA out of memory") and "upstream-key" not in line["message"]
    assert datetime.fromisoformat(line["time"]).tzinfo is not None


@pytest.mark.parametrize(
    "step",
    [
        Failure(429, "Slow down."),
        Failure(500, "CUDA out of memory."),
        Turn(LONG, ending="error"),
        Paced(LONG, drop_after=5),
    ],
    ids=["429", "500", "in the stream", "cut"],
)
def test_a_captured_failure_replays_to_the_same_error(upstream, tmp_path, monkeypatch, capsysbinary, step):
    with gateway_of(upstream([step]), capture=str(tmp_path)) as client:
        reply = client.post("/v1/responses", json=question())
    [folder] = saved(tmp_path)
    monkeypatch.chdir(folder)
    command = (folder / "cases.toml").read_text().splitlines()[0].partition("codexbridge ")[2]
    assert main(shlex.split(command)) == 1 and reply.headers["x-request-id"] in folder.name
    replayed = capsysbinary.readouterr().out
    if reply.status_code == 200:
        assert understood(replayed).failure.code == understood(reply.content).failure.code
    else:
        assert json.loads(replayed) == reply.json()
    [case] = [case for case in load_cases(folder) if case.kind != "request"]
    for name in checks_for(route := Route("responses", get_profile("chat")), case):
        CHECKS[name](route, case)
    assert main(["check", "upstream-request.json"]) == 0


def test_captures_are_private_and_free_of_credentials_and_successes_are_left_out(upstream, tmp_path):
    provider, folder = upstream(["Hello", Failure(500, "upstream-key")], "responses", enforce=False), tmp_path / "new"
    tool = {"type": "mcp", "server_label": "s", "authorization": "mcp-secret", "headers": {"X-Token": "h-secret"}}
    with gateway_of(provider, "responses", capture=str(folder), keys=ALICE) as client:
        for _ in range(2):
            body = question(input="My keys are alice-secret and upstream-key.", tools=[tool])
            client.post("/v1/responses?key=alice-secret", json=body, headers=by("alice-secret"))
    [case] = saved(folder)
    assert {path.stat().st_mode & 0o077 for path in [folder, case, *case.iterdir()]} == {0}
    written = b"".join(file.read_bytes() for file in case.iterdir())
    assert b"My keys are" in written and b"secret" not in written and b"upstream-key" not in written


def test_the_oldest_captures_make_room_and_nothing_else_is_deleted(upstream, tmp_path):
    (tmp_path / "0-mine").mkdir()
    with gateway_of(
        upstream(lambda _: "Hello"), capture=str(tmp_path), capture_all=True, capture_megabytes=1
    ) as client:
        body = question(input="x" * 200_000, stream=False)
        ids = [client.post("/v1/responses", json=body).headers["x-request-id"] for _ in range(5)]
    mine, *kept = saved(tmp_path)
    assert mine.name == "0-mine" and [case.name.partition("-")[2] for case in kept] == ids[-2:]


def test_a_capture_that_cannot_be_written_costs_the_client_nothing(upstream, tmp_path, caplog):
    with gateway_of(upstream(["Hello"]), capture=str(tmp_path / "taken"), capture_all=True) as client:
        (tmp_path / "taken").touch()
        assert understood(client.post("/v1/responses", json=question()).content).text == "Hello"
    assert "A capture could not be saved" in caplog.text


def test_an_upstream_that_never_answers_leaves_the_requests_and_the_cause(upstream, tmp_path):
    models = {"m": {"upstream": "chat", "base_url": unused_url()}}
    with gateway_of(upstream([]), models=models, capture=str(tmp_path)) as client:
        client.post("/v1/responses", json=question())
    client_side, upstream_side = load_cases(*saved(tmp_path))
    assert (client_side.kind, upstream_side.kind) == ("request", "request")
    assert upstream_side.about.startswith("upstream_unreachable")


def test_a_key_that_is_sent_in_the_wrong_place_stays_out_of_the_log(upstream, logged):
    with gateway_of(upstream([]), keys=ALICE) as client:
        client.post("/v1/responses", json=question(model="alice-secret"), headers=by("alice-secret"))
        client.post("/v1/responses&key=alice-secret", json=question())
        lines = logged(2)
    assert [line["status"] for line in lines] == [404, 401] and "alice-secret" not in json.dumps(lines)
