"""Events narrow on their type, with no cast. The tests check this file with `mypy --strict`."""

from typing import assert_type

from codexbridge import Bridge, rewrite_request
from codexbridge.types import ChatRequest


def narrate(answer: bytes) -> list[str]:
    """What a Chat provider's stream says, read as Responses events."""
    stream = Bridge(client="responses", upstream="chat").begin({"model": "m", "input": "Weather?"}).events()
    lines = []
    for event in stream.feed(answer) + stream.close():
        if event["type"] == "response.output_text.delta":
            lines.append(event["delta"])
        elif event["type"] == "response.output_item.done" and event["item"]["type"] == "function_call":
            lines.append(f"calls {event['item']['name']}")
        elif event["type"] == "response.failed" and (error := event["response"]["error"]):
            lines.append(f"failed: {error['message']}")
    return lines


def thoughts(answer: bytes) -> str:
    """The same stream's reasoning, read as Messages events."""
    stream = Bridge(client="messages", upstream="chat").begin_without_request().events()
    return "".join(
        event["delta"]["thinking"]
        for event in stream.feed(answer) + stream.close()
        if event["type"] == "content_block_delta" and event["delta"]["type"] == "thinking_delta"
    )


def roles(question: str) -> list[str]:
    body = rewrite_request({"model": "m", "input": question}, client="responses", upstream="chat").json
    assert_type(body, ChatRequest)
    return [message["role"] for message in body["messages"]]
