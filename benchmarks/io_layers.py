"""What the wrappers and the transports cost: python -m benchmarks.io_layers."""

import asyncio

import httpx2
import openai

from codexbridge import get_profile
from codexbridge.integrations import wrap_events, wrap_sse
from codexbridge.integrations.transport import AsyncBridgeTransport, BridgeTransport

from .core import fastest
from .tables import row, table
from .workloads import frames, request

URL = "http://127.0.0.1:1/v1"  # never dialled


class Replay(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """A body from memory, one event a chunk."""

    def __init__(self, chunks):
        self.chunks = chunks
        self.transport = httpx2.MockTransport(lambda _: httpx2.Response(200, stream=self))

    def __iter__(self):
        return iter(self.chunks)

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk


def in_process_jobs(chunks, run):
    """Each job makes one request, and reads its reply to the end."""
    replay, profile = Replay(chunks), get_profile("chat").derive(base_url=URL)
    http, async_http = httpx2.Client(transport=replay.transport), httpx2.AsyncClient(transport=replay.transport)
    create = openai.OpenAI(base_url=URL, api_key="dummy", http_client=http).chat.completions.create
    async_create = openai.AsyncOpenAI(base_url=URL, api_key="dummy", http_client=async_http).chat.completions.create
    bridged = httpx2.Client(transport=BridgeTransport(profile, http=http))
    async_bridged = httpx2.AsyncClient(transport=AsyncBridgeTransport(profile, http=async_http))
    chat, responses = request("chat"), request("responses")

    async def drain(wrap):
        return [each async for each in wrap(await async_create(**chat), "responses")]

    return {
        "the openai SDK alone, untranslated": lambda: list(create(**chat)),
        "wrap_sse": lambda: list(wrap_sse(create(**chat), "responses")),
        "wrap_sse, async": lambda: run(drain(wrap_sse)),
        "wrap_events": lambda: list(wrap_events(create(**chat), "responses")),
        "wrap_events, async": lambda: run(drain(wrap_events)),
        "httpx2 alone, untranslated": lambda: http.post(URL, json=chat),
        "BridgeTransport": lambda: bridged.post(f"{URL}/responses", json=responses).raise_for_status(),
        "AsyncBridgeTransport": lambda: run(async_bridged.post(f"{URL}/responses", json=responses)).raise_for_status(),
    }


def in_process(sizes=(20, 2000, 20000)):
    """CPU time of the wrappers and the transports, with no socket, and with the cost of making the request."""
    with asyncio.Runner() as runner:
        columns = [
            fastest(in_process_jobs(frames("chat", deltas=size), runner.get_loop().run_until_complete))
            for size in sizes
        ]
    table("Chat to Responses: µs of CPU a delta", *[f"{size} deltas" for size in sizes])
    for name in columns[0]:
        row(name, *[f"{times[name] / size * 1e6:.1f}" for times, size in zip(columns, sizes, strict=True)])


if __name__ == "__main__":
    in_process()
