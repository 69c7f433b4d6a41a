"""What Anthropic refuses in a request."""

import re
from collections import Counter

from ..._findings import Finding, Findings, require
from ..._wire import Json, content, get, integer, objects, string
from ..request_rules import answer, not_empty, tool_faults, unanswered

_MESSAGES_ID = re.compile(r"[A-Za-z0-9_-]+")


def check(body: Json) -> Findings:
    yield from not_empty(body, "messages")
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
                yield from answer(f"{at}.content[{number}]", waiting, string(block, "tool_use_id"))
            elif role != "assistant" or number == 0:
                yield from unanswered(at, waiting)
            yield from _block(f"{at}.content[{number}]", block, waiting, called)
    yield from unanswered("$.messages", waiting)
    tools = objects(body, "tools")
    yield from tool_faults([tool if tool.get("type") in (None, "custom") else None for tool in tools], "input_schema")
    if get(body, "thinking", "type") == "enabled":
        if not 1024 <= integer(body, "thinking", "budget_tokens") < integer(body, "max_tokens"):
            yield Finding("$.thinking", "field", "budget_tokens must be at least 1024 and below max_tokens")
        if get(body, "tool_choice", "type") in ("any", "tool") or body.get("temperature") not in (None, 1):
            yield Finding("$.thinking", "field", "thinking allows neither a forced tool nor a temperature other than 1")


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
