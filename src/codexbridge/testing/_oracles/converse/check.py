"""What boto3 needs of a Converse stream or reply, and what Bedrock refuses in a request."""

import re
from collections import Counter

from ..._findings import Finding, Findings, require
from ..._wire import Frame, Json, get, integer, mapping, objects, string
from ..request_rules import answer, not_empty, tool_faults, unanswered

_USAGE: dict[str, object] = {"usage.inputTokens": int, "usage.outputTokens": int, "usage.totalTokens": int}
_CALL = {"toolUseId": str, "name": str}
_CALL_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_EVENT_FIELDS: dict[str, dict[str, object]] = {
    "contentBlockStart": {"contentBlockIndex": int, "start": dict},
    "contentBlockDelta": {"contentBlockIndex": int, "delta": dict},
    "contentBlockStop": {"contentBlockIndex": int},
    "messageStop": {"stopReason": str},
    "metadata": _USAGE,
}


def stream(frames: list[Frame]) -> Findings:
    names = [frame.name for frame in frames]
    if names and names[0] != "messageStart" and not names[0].endswith("Exception"):
        yield Finding(frames[0].position, "opening", "messageStart must come first")
    for frame in frames:
        yield from require(frame.position, "shape", mapping(frame.body, frame.name), _EVENT_FIELDS.get(frame.name, {}))
    if names[-2:] != ["messageStop", "metadata"] and not "".join(names[-1:]).endswith("Exception"):
        yield Finding("end of stream", "ending", "it ends in neither messageStop and metadata, nor an exception")


def reply(body: Json) -> Findings:
    if "message" not in body:  # which is all that an error has
        yield from require("$", "shape", body, {"output.message.content": list, "stopReason": str})
        yield from require("$", "usage", body, _USAGE)


def request(body: Json) -> Findings:
    yield from not_empty(body, "messages")
    messages, tools = objects(body, "messages"), objects(body, "toolConfig", "tools")
    waiting: Counter[str] = Counter()
    for index, message in enumerate(messages):
        at, blocks = f"$.messages[{index}]", objects(message, "content")
        if message.get("role") != ("user", "assistant")[index % 2]:
            yield Finding(at, "role", "the user speaks first, and the roles alternate")
        if not blocks:
            yield Finding(at, "empty", "a message needs content")
        for block in blocks:
            if "toolResult" in block:
                yield from answer(at, waiting, string(block, "toolResult", "toolUseId"))
        yield from unanswered(at, waiting)
        for number, block in enumerate(blocks):
            yield from _block(f"{at}.content[{number}]", block, waiting)
        if not tools and (waiting or "toolConfig" in body):
            yield Finding("$.toolConfig", "tools", "calls in the history need it, and it needs a tool")
    yield from unanswered("$.messages", waiting)
    specs = [tool.get("toolSpec") for tool in tools]
    yield from tool_faults([spec and {**spec, "schema": get(spec, "inputSchema", "json")} for spec in specs], "schema")
    blocks = [*tools, *objects(body, "system"), *(block for each in messages for block in objects(each, "content"))]
    if sum("cachePoint" in block for block in blocks) > 4:
        yield Finding("$", "field", "a request takes at most four cache points")
    budget = integer(body, "additionalModelRequestFields", "thinking", "budget_tokens")
    if budget and not 1024 <= budget < integer(body, "inferenceConfig", "maxTokens"):
        yield Finding("$.additionalModelRequestFields", "field", "budget_tokens must be from 1024 to below maxTokens")


def _block(at: str, block: Json, waiting: Counter[str]) -> Findings:
    if len(block) != 1:
        yield Finding(at, "shape", "a block has exactly one key")
    for each in [block, *objects(block, "toolResult", "content")]:
        if "text" in each and not string(each, "text").strip():
            yield Finding(at, "empty", "a text block must not be blank")
    if "toolUse" in block:
        waiting[call_id := string(block, "toolUse", "toolUseId")] += 1
        if not _CALL_ID.fullmatch(call_id):
            yield Finding(at, "pairing", "a toolUseId is 1 to 64 of [A-Za-z0-9_.:-]")
        yield from require(at, "arguments", mapping(block, "toolUse"), {**_CALL, "input": dict})
