"""Many streams through one gateway at once: python -m benchmarks.concurrent_streams [STREAMS]. It needs Linux."""

import asyncio
import resource
import sys
import time

from codexbridge.testing import Paced, ScriptedProvider, check, read, serve

from .loopback import codexbridge, cpu_seconds, megabytes, running
from .workloads import FRAGMENT, encode, prose

DELTAS = 200
GAP_SECONDS = 0.05
HEAD = b"POST /v1/responses HTTP/1.0\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


def answer(number):
    return f"{number:04} {prose(DELTAS * FRAGMENT - 5, number)}"


async def ask(port, number, spans):
    """Speaks HTTP/1.0, whose reply has no chunks, so that the clients leave the processor to the gateway."""
    body = encode({"model": "m", "input": str(number), "stream": True, "store": False})
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(HEAD % len(body) + body)
    await reader.readuntil(b"\r\n\r\n")
    opened, reply = time.monotonic(), await reader.read()
    spans.append((opened, time.monotonic()))
    writer.close()
    return reply


async def ask_all(port, streams, spans):
    return await asyncio.gather(*(ask(port, number, spans) for number in range(streams)))


def main(streams=500):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    provider = ScriptedProvider(
        lambda request: Paced(answer(int(request.json["messages"][0]["content"])), gap=GAP_SECONDS), fragment=FRAGMENT
    )
    with serve(provider) as url, running(codexbridge(url)) as (pid, port):
        spans, cpu_before, memory_before = [], cpu_seconds(pid), megabytes(pid)
        replies = asyncio.run(ask_all(port, streams, spans))
        cpu, peak = cpu_seconds(pid) - cpu_before, megabytes(pid, "VmHWM")
    intact = sum(
        not check(reply, "responses") and read(reply, "responses").text == answer(n) for n, reply in enumerate(replies)
    )
    together = max(sum(opened <= moment < closed for opened, closed in spans) for moment, _ in spans)
    print(f"\n{streams} streams of {DELTAS} deltas, {GAP_SECONDS * 1e3:g} ms apart, Chat to Responses")
    print(f"{'well formed, whole and their own':40}{intact:9}")
    print(f"{'open at once':40}{together:9}")
    print(f"{'gateway CPU, an event':40}{cpu / streams / DELTAS * 1e6:9.1f} µs")
    print(f"{'gateway memory at rest':40}{memory_before:9.1f} MiB")
    print(f"{'gateway memory at its peak':40}{peak:9.1f} MiB")
    print(f"{'gateway memory, a stream':40}{(peak - memory_before) / streams * 1024:9.1f} KiB")
    assert intact == streams


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
