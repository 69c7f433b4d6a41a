"""Ollama's own `/api/chat` as a custom provider: its path, its NDJSON stream, and its form of request."""

import json
from collections.abc import Iterator
from typing import Any

from codexbridge import Profile, ProviderStreamDelta, ServerSentEvent


def read(event: ServerSentEvent, state: dict[str, Any]) -> Iterator[ProviderStreamDelta]:
    """Say what one line means. A whole reply has the form of one line, so this reads that too."""
    line = json.loads(event.data)
    if "error" in line:
        yield {"error": {"message": line["error"]}}
        return
    message = line["message"]
    yield {"reasoning": message.get("thinking", ""), "text": message["content"]}
    for call in message.get("tool_calls", ()):
        state["calls"] = index = state.get("calls", -1) + 1
        name, arguments = call["function"]["name"], json.dumps(call["function"]["arguments"])
        yield {"toolCall": {"index": index, "name": name, "arguments": arguments}}
    if line["done"]:
        if "eval_count" in line:
            used, made = line.get("prompt_eval_count", 0), line["eval_count"]
            yield {"usage": {"input_tokens": used, "output_tokens": made, "total_tokens": used + made}}
        yield {"finishReason": line["done_reason"]}


def rewrite(body: dict[str, Any]) -> dict[str, Any]:
    """Turn the Chat request that the bridge has written into Ollama's."""
    body.pop("stream_options", None)
    body.setdefault("stream", False)  # Ollama streams unless it is told not to
    for message in body["messages"]:
        if "reasoning" in message:
            message["thinking"] = message.pop("reasoning")
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return body


OLLAMA = Profile(
    name="ollama-native",
    base_url="http://127.0.0.1:11434",
    path="/api/chat",
    framing="ndjson",
    reader=read,
    rewrite=rewrite,
    fields={"max_tokens": "options.num_predict", "temperature": "options.temperature", "stop": "options.stop"},
    efforts={"none": {"think": False}, "auto": {"think": True}, "medium": {"think": True}},
    reasoning_field="reasoning",
    images="none",
    files=False,
    tool_choices=(),
    formats=(),
)
