import json
from pathlib import Path

import httpx2
import openai

from codexbridge.integrations import Candidate
from codexbridge.integrations.transport import BridgeTransport
from codexbridge.testing import Call, Raw, Reasoning, ScriptedProvider, serve
from codexbridge.testing.suite import provider_suite
from examples.ollama.provider import OLLAMA

CAPTURES = Path(__file__).parent / "captures"


def render(turn):
    """A turn as Ollama would stream it. It sends only whole calls, and has no content filter."""
    if turn.ending == "filter" or (turn.calls and turn.ending != "stop"):
        return None
    return [json.dumps(line).encode() + b"\n" for line in lines(turn)]


def lines(turn):
    for part in turn.parts:
        if isinstance(part, Call):
            call = {"function": {"name": part.name, "arguments": json.loads(part.arguments)}}
            yield {"message": {"content": "", "tool_calls": [call]}, "done": False}
        else:
            field = "thinking" if isinstance(part, Reasoning) else "content"
            yield from ({"message": {"content": "", field: letter}, "done": False} for letter in part.text)
    if turn.failure:
        yield {"error": turn.failure.message}
    elif turn.ending != "cut":
        counts = {"prompt_eval_count": turn.usage.input, "eval_count": turn.usage.output} if turn.usage else {}
        yield {"message": {"content": ""}, "done": True, "done_reason": turn.ending, **counts}


test_ollama = provider_suite(OLLAMA, CAPTURES, render=render)


def test_the_openai_sdk_calls_it_through_the_relay():
    script = [Raw((CAPTURES / name).read_bytes()) for name in ("calls.ndjson", "whole.json")]
    with serve(ollama := ScriptedProvider(script, enforce=False)) as url:
        transport = BridgeTransport(Candidate(OLLAMA, base_url=url))
        with openai.OpenAI(api_key="dummy", http_client=httpx2.Client(transport=transport)) as client:
            with client.responses.stream(model="m", input="Weather?", max_output_tokens=50) as stream:
                first = stream.get_final_response()
            second = client.responses.create(model="m", input="And in Paris?", previous_response_id=first.id)
    assert (first.output_text, second.output_text[:11]) == ("Checking 🦙", "The capital")
    asked, followed = ollama.requests
    assert (asked.path, asked.json["options"], followed.json["stream"]) == ("/api/chat", {"num_predict": 50}, False)
    assert followed.json["messages"][1]["tool_calls"][1]["function"]["arguments"] == {"city": "Lima"}
