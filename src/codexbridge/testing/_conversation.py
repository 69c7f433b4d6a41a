"""Requests, built up turn by turn the way a client builds them."""

from collections.abc import Iterable

from ._meaning import read
from ._turns import Protocol
from ._wire import Json, decode, mapping, objects, parse

_SCHEMA = {"type": "object", "properties": {}}


def opening(protocol: Protocol, prompt: str = "Hello.", *, tools: Iterable[str] = (), stream: bool = False) -> Json:
    """A first request, which declares a function for each name in `tools`."""
    request: Json = {
        "model": "scripted",
        "stream": stream,
        history_key(protocol): [{"role": "user", "content": prompt}],
    }
    declared: list[Json]
    if protocol == "messages":
        request |= {"max_tokens": 4096, "thinking": {"type": "adaptive"}}
        declared = [{"name": name, "input_schema": _SCHEMA} for name in tools]
    elif protocol == "chat":
        request |= {"stream_options": {"include_usage": True}} if stream else {}
        declared = [{"type": "function", "function": {"name": name, "parameters": _SCHEMA}} for name in tools]
    else:
        request |= {"store": False, "include": ["reasoning.encrypted_content"]}
        declared = [{"type": "function", "name": name, "parameters": _SCHEMA, "strict": False} for name in tools]
    return request | ({"tools": declared} if declared else {})


def follow_up(protocol: Protocol, request: Json, reply: bytes, answer: str = "Go on.") -> Json:
    """The next request: the whole `reply` goes back as it came, then `answer` as each call's result or as the user."""
    body, calls = mapping(parse(decode(reply))), read(reply, protocol).calls
    results: list[Json]
    if protocol == "messages":
        said = [{"role": "assistant", "content": body["content"]}]
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": answer} for call in calls]
        results = [{"role": "user", "content": blocks}]
    elif protocol == "chat":
        said = [body["choices"][0]["message"]]
        results = [{"role": "tool", "tool_call_id": call.id, "content": answer} for call in calls]
    else:
        said, kinds = objects(body, "output"), {False: "function_call_output", True: "custom_tool_call_output"}
        results = [{"type": kinds[call.custom], "call_id": call.id, "output": answer} for call in calls]
    history = [*request[history_key(protocol)], *said, *(results if calls else [{"role": "user", "content": answer}])]
    return {**request, history_key(protocol): history}


def history_key(protocol: Protocol) -> str:
    return "input" if protocol == "responses" else "messages"
