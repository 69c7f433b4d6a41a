"""Gemini CLI on other providers, and other agents on a Gemini provider that wants its signatures back."""

import json

import pytest

from codexbridge.testing import Call, Reasoning, Turn, Usage, read_history

USAGE = Usage(input=20, output=5)


@pytest.fixture
def play(upstream):
    """Sets the provider's script, and returns the list of the requests that it will get."""
    yield lambda *script: upstream.play(script, deepseek=True).requests
    assert not upstream.provider.refusals


@pytest.mark.parametrize(("profile", "model"), [("deepseek", "deepseek-chat"), ("anthropic", "claude-sonnet-4-5")])
def test_gemini_cli_runs_a_command_and_writes_a_file(gemini_cli, gateway, play, profile, model):
    first, second = ("signed-1", "signed-2") if profile == "anthropic" else ("", "")
    command = Call("run_shell_command", {"command": "expr 6 '*' 7007"})
    note = Call("write_file", {"file_path": "a.txt", "content": "é\u2028😀\n"})
    requests = play(
        Turn(Reasoning("A sum, 两个.", first), "Looking.", command, usage=USAGE),
        Turn(Reasoning("Now a note.", second), note, usage=USAGE),
        Turn("Done.", usage=USAGE),
    )
    assert gemini_cli.aim(gateway(profile), model).run()["response"].endswith("Done.")
    assert "42042" in json.dumps(requests[1].json["messages"][-1])
    assert (gemini_cli.project / "a.txt").read_text(encoding="utf-8") == "é\u2028😀\n"
    replayed = read_history(requests[2].json, requests[2].protocol)[-2:]
    assert [turn.reasoning for turn in replayed] == ["A sum, 两个.", "Now a note."]


def test_gemini_cli_does_not_take_a_cut_after_a_tool_result_for_an_answer(gemini_cli, gateway, play):
    listing = Turn(Reasoning("Look."), Call("list_directory", {"dir_path": "."}))
    requests = play(listing, Turn("Half an ans", ending="cut"), "Whole.")
    assert gemini_cli.aim(gateway("deepseek"), "deepseek-chat").run()["response"].endswith("Whole.")
    assert len(requests) == 3


def two_steps(shell):
    return (
        Turn(Reasoning("First one."), "Looking.", shell("echo one-$((6*7))", "b25l"), shell("echo also", "")),
        Turn(shell("echo two-$((6*8))", "dHdv")),
        Turn("Done.", Reasoning("", "ZW5k")),
    )


def assert_signatures_returned(requests):
    contents = requests[-1].json["contents"]
    calls = [part for content in contents for part in content["parts"] if "functionCall" in part]
    assert [call.get("thoughtSignature") for call in calls] == ["b25l", None, "dHdv"]
    assert "one-42" in json.dumps(contents) and "two-48" in json.dumps(contents)
    assert requests[-1].path.endswith("/models/gemini-3-flash:streamGenerateContent")


def test_codex_finishes_a_tool_loop(codex, gateway, play):
    requests = play(*two_steps(lambda line, signature: Call("exec_command", {"cmd": line}, signature=signature)))
    codex.settings["model"] = "gemini-3-flash"
    assert codex.aim(gateway("gemini-api")).run().answer == "Done."
    assert_signatures_returned(requests)


def test_claude_code_finishes_a_tool_loop(claude_code, gateway, play):
    requests = play(*two_steps(lambda line, signature: Call("Bash", {"command": line}, signature=signature)))
    assert claude_code.aim(gateway("gemini-api"), "gemini-3-flash").run()["result"] == "Done."
    assert_signatures_returned(requests)
