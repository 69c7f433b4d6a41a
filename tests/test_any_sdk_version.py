"""The transports under whichever major versions of the SDKs are installed. Older ones are built on classic httpx.

This file needs only the package, pytest and the two SDKs.
"""

import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai
import pytest

from codexbridge.integrations import Candidate
from codexbridge.integrations.transport import AsyncBridgeTransport, BridgeTransport

HI = [{"role": "user", "content": "Hi"}]
NOWHERE = {"api_key": "unused", "base_url": "http://127.0.0.1/v1", "max_retries": 0}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        said = {"role": "assistant", "content": "Hello."}
        body = json.dumps(
            {"choices": [{"delta" if request.get("stream") else "message": said, "finish_reason": "stop"}]}
        )
        self.send_response(429 if request["model"] == "busy" else 200)
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if request.get("stream") else body).encode())


@pytest.fixture(scope="module")
def candidate():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Candidate("chat", base_url=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def library_of(sdk):
    modules = [base.__module__ for base in sdk.DefaultHttpxClient.__mro__]
    return sys.modules[next(name for name in modules if name.startswith("httpx"))]


def test_openai_streams_and_raises_its_own_errors(candidate):
    with openai.OpenAI(http_client=library_of(openai).Client(transport=BridgeTransport(candidate)), **NOWHERE) as sdk:
        assert sdk.responses.create(model="m", input="Hi").output_text == "Hello."
        with sdk.responses.stream(model="m", input="Hi") as stream:
            assert stream.get_final_response().output_text == "Hello."
        with pytest.raises(openai.RateLimitError):
            sdk.responses.create(model="busy", input="Hi")


def test_anthropic_streams(candidate):
    with library_of(anthropic).Client(transport=BridgeTransport(candidate)) as http:
        messages = anthropic.Anthropic(http_client=http, **NOWHERE).messages
        assert messages.create(model="m", max_tokens=9, messages=HI).content[0].text == "Hello."
        with messages.stream(model="m", max_tokens=9, messages=HI) as stream:
            assert stream.get_final_text() == "Hello."


def test_both_async_clients_stream(candidate):
    async def run():
        async with library_of(openai).AsyncClient(transport=AsyncBridgeTransport(candidate)) as http:
            responses = openai.AsyncOpenAI(http_client=http, **NOWHERE).responses
            async with responses.stream(model="m", input="Hi") as stream:
                first = (await stream.get_final_response()).output_text
        async with library_of(anthropic).AsyncClient(transport=AsyncBridgeTransport(candidate)) as http:
            messages = anthropic.AsyncAnthropic(http_client=http, **NOWHERE).messages
            async with messages.stream(model="m", max_tokens=9, messages=HI) as stream:
                return first, await stream.get_final_text()

    assert asyncio.run(run()) == ("Hello.", "Hello.")
