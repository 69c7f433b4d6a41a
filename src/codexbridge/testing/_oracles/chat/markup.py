"""Calls as each family's chat template writes them, which is what a server with no parser for them passes on."""
# ruff: noqa: RUF001 - DeepSeek's tokens do have wide bars

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..._style import Style
from ..._turns import Call, Text, Turn
from ..._wire import is_object


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _bare(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _tags(template: str) -> Callable[[Any], str]:
    return lambda arguments: "".join(
        template.format(key=key, value=_bare(value), is_string=_json(isinstance(value, str)))
        for key, value in arguments.items()
    )


def _gemma(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else _json(value)


def _python(arguments: Any) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in arguments.items())


@dataclass(frozen=True)
class Markup:
    call: str  # NAME and ARGUMENTS are filled in
    arguments: Callable[[Any], str] = _json
    section: str = "CALLS"
    between: str = ""

    def write(self, calls: list[Call]) -> str:
        written = [
            self.call.replace("NAME", call.name).replace("ARGUMENTS", self.arguments(json.loads(call.arguments)))
            for call in calls
        ]
        return self.section.replace("CALLS", self.between.join(written), 1)


_NAMED = '{"name": "NAME", "arguments": ARGUMENTS}'
MARKUPS = {
    "calls_as_hermes": Markup(f"<tool_call>\n{_NAMED}\n</tool_call>", between="\n"),
    "calls_as_hermes_list": Markup(_NAMED, section="<tool_call>[CALLS]</tool_call>", between=", "),
    "calls_as_qwen": Markup(
        "<tool_call>\n<function=NAME>\nARGUMENTS</function>\n</tool_call>",
        _tags("<parameter={key}>\n{value}\n</parameter>\n"),
        between="\n",
    ),
    "calls_as_glm": Markup(
        "<tool_call>NAME\nARGUMENTS</tool_call>", _tags("<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>\n")
    ),
    "calls_as_dsml": Markup(
        '<｜DSML｜invoke name="NAME">\nARGUMENTS</｜DSML｜invoke>\n',
        _tags('<｜DSML｜parameter name="{key}" string="{is_string}">{value}</｜DSML｜parameter>\n'),
        "<｜DSML｜tool_calls>\nCALLS</｜DSML｜tool_calls>",
    ),
    "calls_as_deepseek": Markup(
        "<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>ARGUMENTS<｜tool▁call▁end｜>",
        section="<｜tool▁calls▁begin｜>CALLS<｜tool▁calls▁end｜>",
    ),
    "calls_as_kimi": Markup(
        "<|tool_call_begin|>functions.NAME:0<|tool_call_argument_begin|>ARGUMENTS<|tool_call_end|>",
        section="<|tool_calls_section_begin|>CALLS<|tool_calls_section_end|>",
    ),
    "calls_as_minimax": Markup(
        '<invoke name="NAME">\nARGUMENTS</invoke>\n',
        _tags('<parameter name="{key}">{value}</parameter>\n'),
        "<minimax:tool_call>\nCALLS</minimax:tool_call>",
    ),
    "calls_as_mistral": Markup("[TOOL_CALLS]NAME[ARGS]ARGUMENTS"),
    "calls_as_gemma": Markup("<|tool_call>call:NAMEARGUMENTS<tool_call|>", _gemma),
    "calls_as_llama": Markup('{"name": "NAME", "parameters": ARGUMENTS}', section="<|python_tag|>CALLS", between="; "),
    "calls_as_python": Markup("NAME(ARGUMENTS)", _python, "<|python_start|>[CALLS]<|python_end|>", ", "),
    "calls_as_harmony": Markup("<|start|>assistant to=functions.NAME<|channel|>commentary json<|message|>ARGUMENTS"),
}


def with_calls_as_text(turn: Turn, style: Style) -> Turn:
    """Text can only stand for whole, unsigned calls that end a turn, so any other turn stays as it is."""
    calls, markup = turn.calls, next((MARKUPS[quirk] for quirk in MARKUPS if quirk in style), None)
    if markup is None or not calls or turn.ending != "stop" or list(turn.parts[-len(calls) :]) != calls:
        return turn
    if any(call.signature or not is_object(call.arguments) for call in calls):
        return turn
    written = Text(("\n\n" if turn.text else "") + markup.write(calls))
    return Turn(*turn.parts[: -len(calls)], written, usage=turn.usage)
