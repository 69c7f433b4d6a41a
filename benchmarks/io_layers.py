"""What the I/O layers cost: python -m benchmarks.io_layers. The gateway's part needs Linux.

With `codex-relay` (from PyPI, written in Rust) on the PATH, it is measured beside the gateway.
"""

import asyncio
import shutil
import statistics
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx2
import openai

from codexbridge import get_profile
from codexbridge.integrations import wrap_events, wrap_sse
from codexbridge.integrations.transport import AsyncBridgeTransport, BridgeTransport
from codexbridge.testing import Paced, Raw, ScriptedProvider, read, serve

from .core import fastest
from .loopback import codexbridge, cpu_seconds, running
from .workloads import encode, frames, request, turn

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
    print(f"\n{'Chat to Responses, µs of CPU a delta':40}" + "".join(f"{f'{size} deltas':>15}" for size in sizes))
    for name in columns[0]:
        print(
            f"{name:40}"
            + "".join(f"{times[name] / size * 1e6:15.1f}" for times, size in zip(columns, sizes, strict=True))
        )


def through(pid, port, body, text, runs):
    """The median CPU seconds of the gateway, and the median wait of its client, for one request."""
    samples = []
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        for _ in range(runs):
            cpu, start = cpu_seconds(pid), time.perf_counter()
            connection.request("POST", "/v1/responses", body, {"content-type": "application/json"})
            reply = connection.getresponse().read()
            waited = time.perf_counter() - start
            assert read(reply, "responses").text == text
            samples.append((cpu_seconds(pid) - cpu, waited))
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def gateways():
    """The gateway's own process, between a client and a scripted provider on loopback."""
    cases = [  # label, turns of history, deltas, seconds between them, runs
        ("20 deltas, back to back", 0, 20, 0, 51),
        ("2,000 deltas, back to back", 0, 2000, 0, 9),
        ("20,000 deltas, back to back", 0, 20000, 0, 3),
        ("1,000 deltas, 1 ms apart", 0, 1000, 0.001, 3),
        ("20 deltas after 200 turns of history", 200, 20, 0, 21),
    ]
    step = ""
    with serve(ScriptedProvider(lambda _: step, enforce=False)) as url, ExitStack() as stack:
        commands = {"codexbridge": codexbridge(url)}
        if peer := shutil.which("codex-relay"):
            commands["codex-relay"] = [peer, "--upstream", url, "--api-key", "dummy"]
        servers = {name: stack.enter_context(running(command)) for name, command in commands.items()}
        print(f"\n{'Chat to Responses on loopback':40}{'':14}{'CPU, µs a delta':>17}{'CPU, ms':>10}{'wait, ms':>10}")
        for label, turns, deltas, gap, runs in cases:
            step, body = (
                Paced(Raw(frames("chat", deltas=deltas)), gap=gap),
                request("responses", turns) | {"store": False},
            )
            for name, server in servers.items():
                cpu, waited = through(*server, encode(body), turn("text", deltas).text, runs)
                print(f"{label:40}{name:14}{cpu / deltas * 1e6:17.1f}{cpu * 1e3:10.2f}{waited * 1e3:10.1f}", flush=True)


if __name__ == "__main__":
    in_process()
    gateways()
