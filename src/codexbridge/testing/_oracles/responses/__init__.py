"""OpenAI Responses."""

from collections.abc import Iterable

from ..._turns import Call
from ..._wire import Json, objects, string
from ..base import EMPTY_SCHEMA, SSE_QUIRKS, Oracle, Wire, ends_with, openai_error
from . import check, meaning, render, requests

_KEYS = {"output", "input", "previous_response_id", "sequence_number"}


def _opening(prompt: str, tools: Iterable[str], stream: bool) -> Json:
    request = {
        "input": [{"role": "user", "content": prompt}],
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    declared = [{"type": "function", "name": name, "parameters": EMPTY_SCHEMA, "strict": False} for name in tools]
    return request | {"tools": declared} if declared else request


def _continuation(reply: Json, calls: list[Call], answer: str) -> list[Json]:
    kinds = {False: "function_call_output", True: "custom_tool_call_output"}
    results = [{"type": kinds[call.custom], "call_id": call.id, "output": answer} for call in calls]
    return [*objects(reply, "output"), *(results or [{"role": "user", "content": answer}])]


ORACLE = Oracle(
    name="responses",
    wire=Wire(frame=lambda event, style: style.frame(event, named="no_event_lines" not in style)),
    quirks=(
        *SSE_QUIRKS,
        *("no_done", "no_event_lines", "no_sequence_numbers", "keepalive", "empty_final_output"),
        *("rotating_ids", "no_argument_deltas", "raw_reasoning", "half_call_done"),
    ),
    recognises=lambda body: string(body, "type").startswith("response.") or bool(body.keys() & _KEYS),
    history_key="input",
    from_wire=ends_with("/responses"),
    stable_fields=("instructions",),
    opening=_opening,
    continuation=_continuation,
    read_stream=meaning.stream,
    read_reply=meaning.reply,
    read_history=meaning.history,
    render_stream=render.stream,
    render_reply=render.reply,
    check_stream=check.stream,
    check_reply=check.reply,
    check_request=requests.check,
    render_error=openai_error,
    error_fields={"error.message": str, "error.type": str},
    redacts_reasoning=False,
    returns_text_with_signature=False,  # OpenAI refuses raw text beside its encrypted form
)
