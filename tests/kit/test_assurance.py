"""The suite gives no false assurance, even where nobody has written a cases.toml."""

import shutil
from pathlib import Path

import pytest

from codexbridge import RequestError
from codexbridge.cli import main
from codexbridge.testing import load_cases
from codexbridge.testing.suite import provider_suite
from examples.ollama import provider
from examples.ollama.test_ollama import CAPTURES, render


def run(suite):
    for parameters in suite.pytestmark[0].args[1]:
        if parameters.values[-1] != "corruption":
            suite(*parameters.values)


def planted(change):
    """The example's reader, with `change` applied to each of its deltas."""
    return lambda event, state: [new for old in provider.read(event, state) for new in change(old)]


def instead(key, value):
    return planted(lambda delta: [delta | {key: value(delta[key])} if key in delta else delta])


def leaks_state(event, state, shared={}):  # noqa: B006
    yield {"text": shared.get("text", "")}
    for delta in provider.read(event, state):
        shared.update(delta if delta.get("text") else {})
        yield delta


BUGS = {
    "raises on every event": lambda event, state: 1 / 0,
    "says nothing": planted(lambda delta: [delta] if "finishReason" in delta else []),
    "never ends": planted(lambda delta: [] if "finishReason" in delta else [delta]),
    "drops reasoning": instead("reasoning", lambda text: ""),
    "trims fragments": instead("text", str.strip),
    "garbles characters": instead("text", lambda text: text.encode().decode("latin-1")),
    "merges calls": instead("toolCall", lambda call: call | {"index": 0}),
    "drops arguments": instead("toolCall", lambda call: call | {"arguments": ""}),
    "takes a token limit for success": instead("finishReason", lambda reason: "stop"),
    "swaps token counts": instead("usage", lambda usage: usage | {"output_tokens": usage["input_tokens"]}),
    "swallows errors": planted(lambda delta: [] if "error" in delta else [delta]),
    "succeeds after a cut": planted(lambda delta: [delta, {"finishReason": "stop"}]),
    "keeps state between replies": leaks_state,
}


@pytest.mark.parametrize("reader", BUGS.values(), ids=BUGS)
def test_a_planted_bug_is_caught_with_no_cases_toml(reader):
    assert not (CAPTURES / "cases.toml").exists()
    with pytest.raises(AssertionError):
        run(provider_suite(provider.OLLAMA.derive(reader=reader), CAPTURES, clients=["responses"], render=render))


def test_a_generated_failure_is_shrunk_and_shown():
    with pytest.raises(AssertionError) as caught:
        run(provider_suite(provider.OLLAMA.derive(reader=BUGS["swallows errors"]), clients=["chat"], render=render))
    assert 0 < "".join(caught.value.__notes__).count('"content"') <= 2


def test_a_file_that_would_not_be_read_is_an_error(tmp_path):
    shutil.copytree(CAPTURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "reply.txt").write_text("data: {}")
    with pytest.raises(ValueError, match=r"reply\.txt would not be read"):
        load_cases(tmp_path)


def test_a_request_in_the_folder_is_translated_too(tmp_path):
    shutil.copytree(CAPTURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "request.json").write_text('{"model": "m", "input": [{"role": "oracle"}]}')
    with pytest.raises(RequestError, match="role"):
        run(provider_suite(provider.OLLAMA, tmp_path, clients=["chat"]))


def test_a_drafted_index_declares_a_failure_and_then_catches_a_change(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    shutil.copytree(CAPTURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "failed.ndjson").write_text('{"error": "Out of memory."}\n')
    with pytest.raises(AssertionError, match="ends in failure"):
        run(provider_suite(provider.OLLAMA, tmp_path, clients=["chat"]))
    assert main(["check", str(tmp_path), "--draft", "examples.ollama.provider:OLLAMA"]) == 0
    (tmp_path / "cases.toml").write_text(capsys.readouterr().out, encoding="utf-8")
    run(provider_suite(provider.OLLAMA, tmp_path, clients=["chat"]))
    with pytest.raises(AssertionError, match="usage"):
        run(provider_suite(provider.OLLAMA.derive(reader=BUGS["swaps token counts"]), tmp_path, clients=["chat"]))
    assert main(["check", str(tmp_path), "--draft", "no.such:module"]) == 2
