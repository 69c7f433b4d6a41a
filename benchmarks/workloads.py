"""Synthetic traffic for the benchmarks, seeded so that every run and every contestant gets the same."""

import json
import random

from codexbridge.testing import Call, Turn, Usage, render

PROTOCOLS = ("chat", "responses", "messages")
DIRECTIONS = [(source, target) for source in PROTOCOLS for target in PROTOCOLS if source != target]
OTHER_DIRECTIONS = [
    *[(upstream, client) for upstream in ("gemini", "converse") for client in PROTOCOLS],
    *[(upstream, "gemini") for upstream in PROTOCOLS],
]
OPEN_MODEL = "openai/qwen3-coder"
MODEL = "openai/gpt-4.1"  # litellm is slow to look up a name that it does not know
FRAGMENT = 4
WORDS = 'the a parser reads each line and returns None when "done" is set; café x = y[0]\n 值'.split(" ")
LINES = [
    '<div class="row"><span id="total">0</span></div>\n',
    "<table><tr><td>Name</td><td>Size</td></tr></table>\n",
    '<form><input type="text" name="q"></form>\n',
    "  for (let i = 0; i < rows.length; i++) { sum += rows[i][1]; }\n",
    "  const names: Array<string> = items.map((item) => item.name);\n",
    "The list is sorted in place, so rows[0] is the smallest.\n\n",
]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "text": {"type": "string"}}}


def prose(characters, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=characters))[:characters]


def markup(characters):
    """A page and a script, full of the brackets with which a call written as text begins."""
    return "".join(random.Random(0).choices(LINES, k=characters))[:characters]


def turn(kind, deltas):
    text = prose(deltas * FRAGMENT)
    part = {"text": text, "call": Call("write", {"text": text}), "custom": Call("write", {"input": text})}[kind]
    return Turn(part, usage=Usage(900, deltas))


def frames(protocol, kind="text", deltas=2000):
    """A stream, one SSE event an element."""
    return render(turn(kind, deltas), protocol, fragment=FRAGMENT)


def request(protocol, turns=0, stream=True):
    """An agent's request. Each turn has a remark, a call and 2 KB of its output."""
    prompt = {"parts": [{"text": "Tidy the parser."}]} if protocol == "gemini" else {"content": "Tidy the parser."}
    history = [{"role": "user", **prompt}]
    for number in range(turns):
        history += _turn(protocol, f"call_{number}", {"path": f"part_{number}.py"}, prose(2000, number))
    body = {"model": MODEL, "stream": stream}
    tool = {"name": "write", "description": "Writes a file."}
    if protocol == "gemini":
        return {"contents": history, "tools": [{"functionDeclarations": [{**tool, "parameters": SCHEMA}]}]}
    if protocol == "responses":
        return {**body, "input": history, "tools": [{"type": "function", **tool, "parameters": SCHEMA}]}
    if protocol == "chat":
        return {
            **body,
            "messages": history,
            "tools": [{"type": "function", "function": {**tool, "parameters": SCHEMA}}],
        }
    return {**body, "max_tokens": 4096, "messages": history, "tools": [{**tool, "input_schema": SCHEMA}]}


def encode(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _turn(protocol, call_id, arguments, output):
    remark, function = "Next file.", {"name": "write", "arguments": json.dumps(arguments)}
    if protocol == "responses":
        return [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": remark}]},
            {"type": "function_call", "call_id": call_id, **function},
            {"type": "function_call_output", "call_id": call_id, "output": output},
        ]
    if protocol == "chat":
        calls = [{"id": call_id, "type": "function", "function": function}]
        return [
            {"role": "assistant", "content": remark, "tool_calls": calls},
            {"role": "tool", "tool_call_id": call_id, "content": output},
        ]
    if protocol == "gemini":
        named = {"id": call_id, "name": "write"}
        return [
            {"role": "model", "parts": [{"text": remark}, {"functionCall": {**named, "args": arguments}}]},
            {"role": "user", "parts": [{"functionResponse": {**named, "response": {"output": output}}}]},
        ]
    use = {"type": "tool_use", "id": call_id, "name": "write", "input": arguments}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": remark}, use]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]},
    ]
