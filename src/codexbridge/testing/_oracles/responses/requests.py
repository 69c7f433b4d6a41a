"""What Responses providers refuse in a request."""

from collections import Counter

from ..._findings import Finding, Findings, require
from ..._wire import Json, objects, string
from ..request_rules import answer, not_empty, tool_faults, unanswered


def check(body: Json) -> Findings:
    stored = body.get("previous_response_id") or body.get("conversation")
    if not string(body, "input") and not stored:
        yield from not_empty(body, "input")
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
            yield from answer(at, waiting, call_id)
        elif kind == "custom_tool_call_output" and (call_id in waiting or not (stored or call_id in called)):
            yield from answer(at, waiting, call_id)  # a custom call may have several outputs
        elif kind == "reasoning":
            yield from require(at, "field", item, {"summary": list})
    yield from unanswered("$.input", waiting)
    yield from tool_faults(
        [tool if tool.get("type") == "function" else None for tool in objects(body, "tools")], "parameters"
    )
