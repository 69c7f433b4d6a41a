"""What the vendors refuse in a request."""

import re
from collections import Counter

from .._wire import Json, content, get, integer, is_object, objects, string
from .findings import Finding, Findings, require

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_MESSAGES_ID = re.compile(r"[A-Za-z0-9_-]+")


def chat(body: Json) -> Findings:
    yield from _basics(body, "messages")
    waiting: Counter[str] = Counter()
    for index, message in enumerate(objects(body, "messages")):
        at, role = f"$.messages[{index}]", string(message, "role")
        if role not in ("system", "developer", "user", "assistant", "tool", "function"):
            yield Finding(at, "role", f"unknown role {role!r}")
        if role == "tool":
            yield from _answer(at, waiting, string(message, "tool_call_id"))
            if message.get("content") is None or any(part.get("type") != "text" for part in content(message)):
                yield Finding(at, "field", "a tool message's content must be text")
            continue
        yield from _unanswered(at, waiting)
        if role == "assistant" and not any(map(message.get, ("content", "tool_calls", "function_call", "refusal"))):
            yield Finding(at, "empty", "an assistant message needs content or calls")
        for number, call in enumerate(objects(message, "tool_calls")):
            waiting[string(call, "id")] += 1
            if call.get("type") != "custom":
                yield from _call(f"{at}.tool_calls[{number}]", string(call, "id"), get(call, "function"))
    yield from _unanswered("$.messages", waiting)
    tools = objects(body, "tools")
    yield from _tools([get(tool, "function") or get(tool, "custom") for tool in tools], "parameters")
    if not tools and any(body.get(key) is not None for key in ("tools", "tool_choice", "parallel_tool_calls")):
        yield Finding("$.tools", "tools", "tools, tool_choice and parallel_tool_calls need at least one tool")
    if body.get("stream_options") and not body.get("stream"):
        yield Finding("$.stream_options", "field", "stream_options needs stream: true")


def responses(body: Json) -> Findings:
    stored = body.get("previous_response_id") or body.get("conversation")
    if not string(body, "input") and not stored:
        yield from _basics(body, "input")
    waiting: Counter[str] = Counter()
    called = set()
    for index, item in enumerate(objects(body, "input")):
        at, kind, call_id = f"$.input[{index}]", item.get("type", "message"), string(item, "call_id")
        if kind == "message":
            role = string(item, "role")
            if role not in ("system", "developer", "user", "assistant"):
                yield Finding(at, "role", f"unknown role {role!r}")
            allowed = ("output_text", "refusal") if role == "assistant" else ("input_",)
            if not all(string(part, "type").startswith(allowed) for part in objects(item, "content")):
                yield Finding(at, "field", f"a content part's type does not suit the role {role!r}")
        elif kind in ("function_call", "custom_tool_call"):
            if not 0 < len(call_id) <= 64 or call_id in called:
                yield Finding(at, "pairing", "call_id must be unique and have 1 to 64 characters")
            waiting[call_id] += 1
            called.add(call_id)
            yield from require(
                at, "field", item, {"name": str, "arguments" if kind == "function_call" else "input": str}
            )
        elif kind == "function_call_output" and (call_id in called or not stored):
            yield from _answer(at, waiting, call_id)
        elif kind == "custom_tool_call_output" and (call_id in waiting or not (stored or call_id in called)):
            yield from _answer(at, waiting, call_id)  # a custom call may have several outputs
        elif kind == "reasoning":
            yield from require(at, "field", item, {"summary": list})
    yield from _unanswered("$.input", waiting)
    yield from _tools(
        [tool if tool.get("type") == "function" else None for tool in objects(body, "tools")], "parameters"
    )


def messages(body: Json) -> Findings:
    yield from _basics(body, "messages")
    yield from require("$", "field", body, {"max_tokens": int})
    waiting: Counter[str] = Counter()
    called: set[str] = set()
    for index, message in enumerate(objects(body, "messages")):
        at, role, blocks = f"$.messages[{index}]", string(message, "role"), content(message)
        if role not in ("user", "assistant", "system"):
            yield Finding(at, "role", f"unknown role {role!r}")
        if not blocks:
            yield Finding(at, "empty", "a message needs content")
        for number, block in enumerate(blocks):
            if block.get("type") == "tool_result":
                yield from _answer(f"{at}.content[{number}]", waiting, string(block, "tool_use_id"))
            elif role != "assistant" or number == 0:
                yield from _unanswered(at, waiting)
            yield from _block(f"{at}.content[{number}]", block, waiting, called)
    yield from _unanswered("$.messages", waiting)
    tools = objects(body, "tools")
    yield from _tools([tool if tool.get("type") in (None, "custom") else None for tool in tools], "input_schema")
    if get(body, "thinking", "type") == "enabled":
        if not 1024 <= integer(body, "thinking", "budget_tokens") < integer(body, "max_tokens"):
            yield Finding("$.thinking", "field", "budget_tokens must be at least 1024 and below max_tokens")
        if get(body, "tool_choice", "type") in ("any", "tool") or body.get("temperature") not in (None, 1):
            yield Finding("$.thinking", "field", "thinking allows neither a forced tool nor a temperature other than 1")


def deepseek(body: Json) -> Findings:
    """What DeepSeek refuses in a Chat request, beyond what everyone does."""
    thinking = get(body, "thinking", "type") != "disabled"
    said = []
    for index, message in enumerate(objects(body, "messages")):
        at = f"$.messages[{index}]"
        said += [string(part, "text") for part in content(message)]
        if message.get("role") == "developer":
            yield Finding(at, "deepseek", "unknown role 'developer'")
        if any(part.get("type") != "text" for part in content(message)):
            yield Finding(at, "deepseek", "only text content is accepted")
        if thinking and message.get("tool_calls") and not isinstance(message.get("reasoning_content"), str):
            yield Finding(at, "deepseek", "reasoning_content must be passed back in thinking mode")
    if thinking and (body.get("tool_choice") not in (None, "auto", "none") or body.get("logprobs")):
        yield Finding("$", "deepseek", "thinking mode allows neither a forced tool_choice nor logprobs")
    kind = get(body, "response_format", "type")
    if kind == "json_schema" or (kind == "json_object" and "json" not in " ".join(said).lower()):
        yield Finding("$.response_format", "deepseek", "only json_object is accepted, with 'json' in the prompt")
    for index, tool in enumerate(objects(body, "tools")):
        yield from require(f"$.tools[{index}]", "deepseek", tool, {"function.parameters.type": "object"})


def _basics(body: Json, key: str) -> Findings:
    if not objects(body, key):
        yield Finding(f"$.{key}", "empty", f"{key} must be an array with at least one entry")


def _answer(at: str, waiting: Counter[str], call_id: str) -> Findings:
    if call_id not in waiting:
        yield Finding(at, "pairing", f"the result for {call_id!r} answers no waiting call")
    elif waiting[call_id] > 1:
        waiting[call_id] -= 1
    else:
        del waiting[call_id]


def _unanswered(at: str, waiting: Counter[str]) -> Findings:
    yield from (Finding(at, "pairing", f"the call {call_id!r} is not followed by its result") for call_id in waiting)
    waiting.clear()


def _call(at: str, call_id: str, function: object) -> Findings:
    if not call_id or not _NAME.fullmatch(string(function, "name")):
        yield Finding(at, "tools", "a call needs an id and a legal name")
    if not is_object(string(function, "arguments")):
        yield Finding(at, "arguments", "arguments must be a JSON object, as a string")


def _block(at: str, block: Json, waiting: Counter[str], called: set[str]) -> Findings:
    kind, call_id = block.get("type"), string(block, "id")
    if kind == "text" and not string(block, "text").strip():
        yield Finding(at, "empty", "a text block must not be blank")
    elif kind == "thinking" and not string(block, "signature"):
        yield Finding(at, "signature", "a thinking block needs its signature")
    elif kind == "tool_use":
        if not _MESSAGES_ID.fullmatch(call_id) or call_id in called:
            yield Finding(at, "pairing", "a tool_use id must be unique, and of letters, digits, _ and - only")
        waiting[call_id] += 1
        called.add(call_id)
        yield from require(at, "arguments", block, {"name": str, "input": dict})


def _tools(functions: list[object], schema: str) -> Findings:
    """Checks the function tools; None stands for a tool of another kind."""
    names = set()
    for index, function in enumerate(functions):
        name = string(function, "name")
        if function is not None and (not _NAME.fullmatch(name) or name in names):
            yield Finding(
                f"$.tools[{index}]", "tools", f"the name {name!r} is repeated or not 1 to 64 of [A-Za-z0-9_-]"
            )
        if get(function, schema) and get(function, schema, "type") != "object":
            yield Finding(f"$.tools[{index}]", "tools", f"the root of {schema} must have the type 'object'")
        names.add(name)
