"""Parrot, a made-up provider that takes Chat Completions requests but streams in a format of its own."""

import json
from collections.abc import Iterator
from typing import Any

from codexbridge import Profile, ProviderStreamDelta, ServerSentEvent

FINISH_REASONS = {"finished": "stop", "out_of_breath": "length"}


def read_parrot(event: ServerSentEvent, state: dict[str, Any]) -> Iterator[ProviderStreamDelta]:
    """Say what one event means. `state` is a dictionary that lasts for one reply."""
    data = json.loads(event.data)
    match event.event:
        case "ponder":
            yield {"reasoning": data["words"]}
        case "say":
            yield {"text": data["words"]}
        case "use":  # Parrot does not number its calls: arguments belong to the tool that it named last.
            state["call"] = state.get("call", -1) + 1
            yield {"toolCall": {"index": state["call"], "name": data["tool"]}}
        case "with":
            yield {"toolCall": {"index": state["call"], "arguments": data["json"]}}
        case "bye":
            heard, said = data["heard"], data["said"]
            yield {"usage": {"input_tokens": heard, "output_tokens": said, "total_tokens": heard + said}}
            yield {"finishReason": FINISH_REASONS.get(data["why"], data["why"])}
        case "squawk":
            yield {"error": {"message": data["trouble"]}}


PARROT = Profile(name="parrot", protocol="chat", base_url="http://127.0.0.1:8000/v1", reader=read_parrot)
