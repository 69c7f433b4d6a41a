import json

import pytest

from codexbridge.catalogue import build_catalogue, catalogue_entry
from codexbridge.cli import main


def efforts(entry):
    return [level["effort"] for level in entry["supported_reasoning_levels"]]


def test_the_profile_decides_images_and_reasoning_levels():
    assert catalogue_entry("deepseek-chat", "deepseek")["input_modalities"] == ["text"]
    assert efforts(catalogue_entry("gemini-2.5-flash", "gemini")) == ["none", "low", "medium", "high"]
    assert efforts(catalogue_entry("gpt-4o", "openai-chat")) == []


def test_an_alias_is_described_by_the_model_behind_it():
    entry = catalogue_entry("eyes", "zhipu", upstream_model="glm-4.6v")
    assert (entry["slug"], entry["input_modalities"]) == ("eyes", ["text", "image"])


def test_models_rank_in_the_order_given():
    models = build_catalogue(map(catalogue_entry, ["b", "a"]))["models"]
    assert [(model["slug"], model["priority"]) for model in models] == [("b", 0), ("a", 1)]


def test_the_command_takes_a_window_and_instructions(tmp_path, capsys):
    (prompt := tmp_path / "prompt.md").write_bytes('Say "é".\r\n'.encode("utf-8-sig"))
    assert main(["catalogue", "a", "--context-window", "8000", "--instructions", str(prompt)]) == 0
    [model] = json.loads(capsys.readouterr().out)["models"]
    assert (model["context_window"], model["base_instructions"]) == (8000, 'Say "é".\n')


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["a", "--context-window", "0"], "positive"), ([" "], "name"), (["a", "--provider", "deepsek"], "deepseek")],
)
def test_the_command_names_a_mistake(arguments, cause, capsys):
    assert main(["catalogue", *arguments]) == 2
    assert cause in capsys.readouterr().err
