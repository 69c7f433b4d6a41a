"""Bedrock Converse."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from ..._turns import Call
from ..._wire import Json, get, objects
from ..base import EMPTY_SCHEMA, Oracle, Wire
from . import check, frames, meaning, render

_PATH = re.compile(r"/model/(.+)/converse(-stream)?\Z")
_REPLY_KEYS = {"messageStart", "contentBlockStart", "contentBlockDelta", "messageStop", "stopReason"}


def _recognises(body: Json) -> bool:
    blocks = [block for message in objects(body, "messages") for block in objects(message, "content")]
    is_request = bool(blocks) and all(len(block) == 1 and "type" not in block for block in blocks)
    return is_request or any(key in _REPLY_KEYS or key.endswith("Exception") for key in body)


def _opening(prompt: str, tools: Iterable[str], stream: bool) -> Json:
    request: Json = {"messages": [{"role": "user", "content": [{"text": prompt}]}]}
    declared = [{"toolSpec": {"name": name, "inputSchema": {"json": EMPTY_SCHEMA}}} for name in tools]
    return request | {"toolConfig": {"tools": declared}} if declared else request


def _continuation(reply: Json, calls: list[Call], answer: str) -> list[Json]:
    results = [{"toolResult": {"toolUseId": call.id, "content": [{"text": answer}]}} for call in calls]
    return [get(reply, "output", "message"), {"role": "user", "content": results or [{"text": answer}]}]


def _from_wire(path: str, body: Json) -> Json | None:
    found = _PATH.search(path)
    return {**body, "model": unquote(found[1]), "stream": bool(found[2])} if found else None


ORACLE = Oracle(
    name="converse",
    wire=Wire(
        content_type="application/vnd.amazon.eventstream",
        is_text=False,
        frames=frames.frames,
        split=frames.split,
        delivered=lambda capture: b"".join(frames.split(capture)),
        frame=frames.frame,
    ),
    quirks=("padding", "empty_first_block", "empty_arguments", "whole_calls", "split_surrogates"),
    has_clients=False,
    recognises=_recognises,
    history_key="messages",
    from_wire=_from_wire,
    stable_fields=("system", "toolConfig"),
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
    check_request=check.request,
    error_fields={"message": str},
    has_refusals=False,
    signs_text=True,
)
