"""A user's program type-checks, and a wrong one does not."""

from pathlib import Path

from mypy import api

from examples import typed_events

EXAMPLE = Path(typed_events.__file__)


def test_the_typed_example_runs():
    answer = (EXAMPLE.parent.parent / "fixtures/chat/tool-call.sse").read_bytes()
    assert typed_events.narrate(answer) == ["Let me check.", "calls get_weather"]
    assert typed_events.thoughts(answer) == "The user wants the weather."
    assert typed_events.roles("Hi.") == ["user"]


def test_events_narrow_on_their_type(tmp_path):
    wrong = tmp_path / "wrong.py"
    wrong.write_text(EXAMPLE.read_text().replace('event["delta"])', 'event["item"])'))
    report, _, _ = api.run(
        ["--strict", "--cache-dir", str(tmp_path), "--follow-imports=silent", str(EXAMPLE), str(wrong)]
    )
    errors = [line for line in report.splitlines() if ": error:" in line]
    assert len(errors) == 1 and "wrong.py" in errors[0] and 'no key "item"' in errors[0], report
