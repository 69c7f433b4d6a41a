"""The real Codex CLI and Claude Code on a Converse provider that enforces Bedrock's rules and its signatures."""

import pytest

from codexbridge.testing import Call, Reasoning, Turn

MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.fixture
def finishes_a_loop(upstream, gateway):
    def finishes_a_loop(run, tool, argument):
        provider = upstream.play(
            [
                Turn(Reasoning("First this.", "c2lnMQ=="), "Looking.", Call(tool, {argument: "echo one-$((6*7))"})),
                Turn(Reasoning("", "c2lnMg==", redacted=True), Call(tool, {argument: "echo two-$((6*8))"})),
                Turn("Done."),
            ]
        )
        answer = run(gateway("converse"))
        assert provider.refusals == []
        last = provider.requests[-1]
        assert (last.protocol, last.json["model"]) == ("converse", MODEL)
        assert all(words in last.body for words in (b"one-42", b"two-48", b"c2lnMQ==", b"c2lnMg==", b"cachePoint"))
        return answer == "Done."

    return finishes_a_loop


def test_codex_finishes_a_two_step_tool_loop(codex, finishes_a_loop):
    codex.settings |= {"model": MODEL, "model_reasoning_effort": "medium"}
    assert finishes_a_loop(lambda url: codex.aim(url).run().answer, "exec_command", "cmd")


def test_claude_code_finishes_a_two_step_tool_loop(claude_code, finishes_a_loop):
    assert finishes_a_loop(lambda url: claude_code.aim(url, MODEL).run()["result"], "Bash", "command")
