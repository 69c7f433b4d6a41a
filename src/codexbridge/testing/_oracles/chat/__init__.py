"""Chat Completions."""

from collections.abc import Iterable

from ..._turns import Call
from ..._wire import Json, get
from ..base import EMPTY_SCHEMA, SSE_QUIRKS, Oracle, ends_with, openai_error
from . import check, meaning, render, requests
from .markup import MARKUPS


def _opening(prompt: str, tools: Iterable[str], stream: bool) -> Json:
    request: Json = {"messages": [{"role": "user", "content": prompt}]}
    if stream:
        request["stream_options"] = {"include_usage": True}
    declared = [{"type": "function", "function": {"name": name, "parameters": EMPTY_SCHEMA}} for name in tools]
    return request | {"tools": declared} if declared else request


def _continuation(reply: Json, calls: list[Call], answer: str) -> list[Json]:
    results = [{"role": "tool", "tool_call_id": call.id, "content": answer} for call in calls]
    return [reply["choices"][0]["message"], *(results or [{"role": "user", "content": answer}])]


ORACLE = Oracle(
    name="chat",
    quirks=(
        *SSE_QUIRKS,
        *("no_done", "no_finish", "finish_stop", "finish_repeated", "preamble", "no_role", "empty_fields"),
        *("no_index", "index_from_one", "shared_index", "head_repeated", "head_emptied", "interleaved_calls"),
        *("reasoning_field", "think_tags", "usage_on_finish", "usage_repeated"),
        *MARKUPS,
    ),
    recognises=lambda body: bool(body.keys() & {"choices", "messages", "error"}),
    history_key="messages",
    from_wire=ends_with("/completions"),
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
    vendor_checks={"deepseek": requests.deepseek},
    render_error=openai_error,
    error_fields={"error.message": str, "error.type": str},
    sends_usage=lambda request: not request.get("stream") or bool(get(request, "stream_options", "include_usage")),
    signs_calls=True,
    returns_unsigned_reasoning=True,
)
