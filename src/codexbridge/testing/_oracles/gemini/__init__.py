"""Gemini's own protocol."""

import re
from collections.abc import Iterable

from ..._turns import Call
from ..._wire import Json, mapping, objects
from ..base import EMPTY_SCHEMA, Oracle
from . import check, meaning, render, requests
from .wire import WIRE

_PATH = re.compile(r"/models/(.+):(generate|streamGenerate)Content\Z")


def _opening(prompt: str, tools: Iterable[str], stream: bool) -> Json:
    request = {
        "contents": [{"role": "user", "parts": [{"text": prompt}]}],
        "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
    }
    declared = [{"name": name, "parametersJsonSchema": EMPTY_SCHEMA} for name in tools]
    return {**request, "tools": [{"functionDeclarations": declared}]} if declared else request


def _continuation(reply: Json, calls: list[Call], answer: str) -> list[Json]:
    names = [{"name": call.name, **({"id": call.id} if call.id else {})} for call in calls]
    results = [{"functionResponse": {**name, "response": {"output": answer}}} for name in names]
    said = mapping(objects(reply, "candidates")[0], "content")
    return [said, {"role": "user", "parts": results or [{"text": answer}]}]


def _to_wire(request: Json) -> tuple[str, Json]:
    method = "streamGenerateContent?alt=sse" if request.get("stream") else "generateContent"
    body = {key: value for key, value in request.items() if key not in ("model", "stream")}
    return f"/v1beta/models/{request.get('model', 'scripted')}:{method}", body


def _from_wire(path: str, body: Json) -> Json | None:
    found = _PATH.search(path)
    return found and {**body, "model": found[1], "stream": found[2] != "generate"}


ORACLE = Oracle(
    name="gemini",
    wire=WIRE,
    quirks=("crlf", "no_space", "no_last_blank_line", "split_surrogates", "no_ids", "partial_args", "running_usage"),
    recognises=lambda body: bool(body.keys() & {"contents", "candidates", "promptFeedback", "usageMetadata"}),
    history_key="contents",
    to_wire=_to_wire,
    from_wire=_from_wire,
    stable_fields=("systemInstruction",),
    opening=_opening,
    continuation=_continuation,
    read_stream=meaning.stream,
    read_reply=meaning.reply,
    read_history=meaning.history,
    render_stream=render.stream,
    render_reply=render.reply,
    render_error=render.error,
    check_stream=check.stream,
    check_reply=check.reply,
    check_request=requests.check,
    error_fields=check.ERROR_FIELDS,
    has_refusals=False,
    needs_call_ids=False,
    redacts_reasoning=False,
    signs_calls=True,
    returns_unsigned_reasoning=True,
)
