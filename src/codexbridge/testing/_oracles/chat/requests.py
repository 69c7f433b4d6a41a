"""What Chat providers refuse in a request."""

from collections import Counter

from ..._findings import Finding, Findings, require
from ..._wire import Json, content, get, objects, string
from ..request_rules import answer, call_faults, not_empty, tool_faults, unanswered


def check(body: Json) -> Findings:
    yield from not_empty(body, "messages")
    waiting: Counter[str] = Counter()
    for index, message in enumerate(objects(body, "messages")):
        at, role = f"$.messages[{index}]", string(message, "role")
        if role not in ("system", "developer", "user", "assistant", "tool", "function"):
            yield Finding(at, "role", f"unknown role {role!r}")
        if role == "tool":
            yield from answer(at, waiting, string(message, "tool_call_id"))
            if message.get("content") is None or any(part.get("type") != "text" for part in content(message)):
                yield Finding(at, "field", "a tool message's content must be text")
            continue
        yield from unanswered(at, waiting)
        if role == "assistant" and not any(map(message.get, ("content", "tool_calls", "function_call", "refusal"))):
            yield Finding(at, "empty", "an assistant message needs content or calls")
        for number, call in enumerate(objects(message, "tool_calls")):
            waiting[string(call, "id")] += 1
            if call.get("type") != "custom":
                yield from call_faults(f"{at}.tool_calls[{number}]", string(call, "id"), get(call, "function"))
    yield from unanswered("$.messages", waiting)
    tools = objects(body, "tools")
    yield from tool_faults([get(tool, "function") or get(tool, "custom") for tool in tools], "parameters")
    if not tools and any(body.get(key) is not None for key in ("tools", "tool_choice", "parallel_tool_calls")):
        yield Finding("$.tools", "tools", "tools, tool_choice and parallel_tool_calls need at least one tool")
    if body.get("stream_options") and not body.get("stream"):
        yield Finding("$.stream_options", "field", "stream_options needs stream: true")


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
