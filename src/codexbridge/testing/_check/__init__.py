"""Conformance checks, written from what clients and vendors were seen to need and not from the core."""

import json
import re
from typing import Literal

from .._meaning import read
from .._turns import Protocol, Turn
from .._wire import DONE, Frame, Json, content, decode, frames, is_object, is_whole, mapping, objects, parse, string
from . import chat, messages, requests, responses
from .findings import Finding, Findings, require

Kind = Literal["stream", "reply", "request"]
_CHECKERS = {"chat": chat, "responses": responses, "messages": messages}
_SURROGATE = re.compile("[\ud800-\udfff]")
_MESSAGES_KEYS = ("system", "stop_sequences", "anthropic_version", "output_config")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "redacted_thinking", "image", "document")


def check(capture: bytes, protocol: Protocol | None = None, kind: Kind | None = None) -> list[Finding]:
    """Every rule that a stream, a reply or a request breaks. What is not given is detected, as by `detect`."""
    if protocol is None:
        protocol = detect(capture)[0]
    kind = kind or kind_of(capture)
    found = list(_stream(capture, protocol) if kind == "stream" else _whole(capture, protocol, kind))
    try:
        capture.decode()
    except UnicodeDecodeError as error:
        found.insert(0, Finding(f"byte {error.start}", "encoding", "the bytes are not UTF-8"))
    return found


def detect(capture: bytes) -> tuple[Protocol, Kind]:
    """The protocol and kind of a capture, or ValueError. What could be Chat or another is taken for Chat."""
    kind = kind_of(capture)
    bodies = [frame.body for frame in frames(capture)] if kind == "stream" else [mapping(parse(decode(capture)))]
    for body in bodies:
        name = string(body, "type")
        if name.startswith("response.") or body.keys() & {"output", "input", "previous_response_id", "sequence_number"}:
            return "responses", kind
        if name.startswith(("message", "content_block", "ping", "error")) or _is_messages_request(body):
            return "messages", kind
        if body.keys() & {"choices", "messages", "error"}:
            return "chat", kind
    raise ValueError("this is not a stream, reply or request of Responses, Chat Completions or Messages")


def kind_of(capture: bytes) -> Kind:
    if not is_whole(capture):
        return "stream"
    keys = mapping(parse(decode(capture))).keys()
    return "request" if keys & {"messages", "input", "previous_response_id"} and "output" not in keys else "reply"


def _is_messages_request(body: Json) -> bool:
    blocks = [block for message in objects(body, "messages") for block in content(message)]
    return "messages" in body and (
        any(key in body for key in _MESSAGES_KEYS)
        or any("name" in tool for tool in objects(body, "tools"))
        or any(block.get("type") in _MESSAGES_BLOCKS or string(block, "thinking") for block in blocks)
    )


def _stream(capture: bytes, protocol: Protocol) -> Findings:
    found = frames(capture)
    for frame in found:
        yield from _frame(frame)
    yield from _CHECKERS[protocol].stream(found)
    yield from _calls(read(capture, protocol))


def _frame(frame: Frame) -> Findings:
    if frame.data != DONE and not frame.body:
        yield Finding(frame.position, "json", "the data is not a JSON object")
    elif "\\ud" in frame.data.lower() and _SURROGATE.search(json.dumps(frame.body, ensure_ascii=False)):
        yield Finding(frame.position, "surrogate", "the event holds half of a character")


def _whole(capture: bytes, protocol: Protocol, kind: Kind) -> Findings:
    body = parse(decode(capture))
    if not isinstance(body, dict):
        yield Finding("$", "json", "the body is not a JSON object")
    elif kind == "request":
        yield from getattr(requests, protocol)(body)
    elif body.get("error") and not body.keys() & {"output", "choices"}:
        tag = {"type": "error"} if protocol == "messages" else {}
        yield from require("$", "error", body, {"error.message": str, "error.type": str, **tag})
    else:
        yield from _CHECKERS[protocol].reply(body)
        yield from _calls(read(capture, protocol))


def _calls(turn: Turn) -> Findings:
    ids = {""}
    for number, call in enumerate(turn.calls, 1):
        if call.id in ids:
            yield Finding(f"call {number}", "call-id", f"the id {call.id!r} is empty or repeated")
        ids.add(call.id)
        if call.finished and not call.name:
            yield Finding(f"call {number}", "shape", "the call has no name")
        if call.finished and not call.custom and not is_object(call.arguments):
            yield Finding(f"call {number}", "half-call", f"finished, with the arguments {call.arguments[:60]!r}")
