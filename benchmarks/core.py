"""CPU time and memory of the sans-IO core."""

import base64
import json
import subprocess
import sys
import time
import tracemalloc
from functools import partial

from codexbridge import Bridge, ResponseStreamStateMachine, SSEDecoder, map_provider_deltas_to_events, validate_delta
from codexbridge.testing import Call, Turn, render

from . import peers
from .workloads import DIRECTIONS, FRAGMENT, MODEL, PROTOCOLS, encode, frames, prose, request, turn

CUSTOM_TOOL = {"tools": [{"type": "custom", "name": "write"}]}


def fastest(jobs, runs=7):
    """The least CPU seconds of each job. They take turns, so that a noisy moment hits them all."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(runs):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            best[name] = min(best[name], time.process_time() - start)
    return best


def race(label, ours, others=None, *, per=1, unit="µs", runs=7):
    """Print a row, and return it as (label, our time, the fastest other's time)."""
    scale = {"µs": 1e6, "ms": 1e3}[unit] / per
    times = {name: seconds * scale for name, seconds in fastest({"": ours, **(others or {})}, runs).items()}
    own = times.pop("")
    other = min(times, key=times.get, default=None)
    versus = f"{other:>22}{times[other]:9.2f} {unit}{times[other] / own:7.1f}x" if other else ""
    print(f"{label:48}{own:9.2f} {unit}{versus}", flush=True)
    return label, own, times.get(other)


def translate(upstream, client, body, chunks, form="stream"):
    stream = getattr(Bridge(client, upstream).begin(body), form)()
    out = [*map(stream.feed, chunks), stream.close()]
    assert stream.ending.error is None, stream.ending.error
    return out


def streams(deltas, kinds=("text", "call")):
    print(f"\nStreams of {deltas} deltas, set-up included, an event")
    rows = []
    for upstream, client in DIRECTIONS:
        for kind in kinds:
            work = upstream, client, request(client), (chunks := frames(upstream, kind, deltas))
            label = f"{upstream} to {client}, {kind}"
            rows.append(race(label, partial(translate, *work), peers.stream_jobs(*work), per=len(chunks), runs=15))
    return rows


def requests():
    print("\nRequests of 200 agent turns")
    for client, upstream in DIRECTIONS:
        body = encode(request(client, turns=200))
        label = f"{client} to {upstream}, {len(body) // 1000} KB"
        race(
            label,
            partial(Bridge(client, upstream).begin, body),
            peers.request_jobs(client, upstream, body),
            unit="ms",
            runs=21,
        )


def interfaces():
    print("\nOther ways in")
    body, text = request("responses"), frames("chat")
    for protocol in PROTOCOLS:
        chunks = frames(protocol)
        race(
            f"passthrough, {protocol}, an event",
            partial(translate, protocol, protocol, request(protocol), chunks),
            per=len(chunks),
        )
    race("typed events, an event", partial(translate, "chat", "responses", body, text, "events"), per=len(text))
    joined = b"".join(text)
    blocks = [joined[at : at + 4096] for at in range(0, len(joined), 4096)]
    race("bytes in 4 KB reads, an event", partial(translate, "chat", "responses", body, blocks), per=len(text))
    counted = render(turn("text", 2000), "chat", fragment=FRAGMENT, quirks=["usage_repeated"])
    work = "chat", "responses", body, counted
    race(
        "usage in every chunk (no fast lane), an event",
        partial(translate, *work),
        peers.stream_jobs(*work),
        per=len(counted),
    )
    custom = frames("chat", "custom")
    race(
        "custom-tool input, an event",
        partial(translate, "chat", "responses", body | CUSTOM_TOOL, custom),
        per=len(custom),
    )
    for label, chunks in ("one event a read", text), ("4 KB reads", blocks):
        race(
            f"SSEDecoder, {label}",
            lambda chunks=chunks: list(map(SSEDecoder().feed, chunks)),
            peers.decoder_jobs(chunks),
            per=len(text),
        )
    deltas = [{"text": word} for word in prose(9000).split()]
    race("validate_delta", lambda: list(map(validate_delta, deltas)), per=len(deltas))
    race(
        "map_provider_deltas_to_events, a delta",
        lambda: map_provider_deltas_to_events(ResponseStreamStateMachine("m"), deltas),
        per=len(deltas),
    )
    whole_bodies()


def whole_bodies():
    bridge, line = Bridge("responses", "chat"), encode({"model": MODEL, "input": "Hello."})
    race("a one-line request", partial(bridge.begin, line), peers.request_jobs("responses", "chat", line), runs=200)
    for size in (200, 200_000):
        [reply] = render(turn("text", size // FRAGMENT), "chat", stream=False)
        race(f"a whole reply of {size} characters", partial(bridge.begin(line).reply, 200, reply), runs=50)
    image = {"type": "input_image", "image_url": "data:image/png;base64," + base64.b64encode(bytes(7_500_000)).decode()}
    body = encode({"model": MODEL, "input": [{"role": "user", "content": [image]}]})
    for upstream in ("chat", "messages"):
        others = peers.request_jobs("responses", upstream, body)
        race(
            f"a 10 MB image, to {upstream}",
            partial(Bridge("responses", upstream).begin, body),
            others,
            unit="ms",
            runs=5,
        )


def growth():
    """Ten and a hundred times the usual size. Flat rows mean linear cost."""
    print(f"\n{'Growth':34}{'µs a unit at 1x, 10x, 100x':>27}{'peak bytes a unit':>27}")
    body = request("responses")

    def stream_of(chunks, extra=()):
        return partial(_drain, Bridge("responses", "chat"), body | dict(extra), chunks)

    def calls(count):
        return render(Turn(*[Call("write", {"path": "a"}) for _ in range(count)]), "chat", quirks=["whole_calls"])

    def dribbled(size):
        frame = b"".join(render(Turn("x" * size), "chat", fragment=size))
        return [frame[at : at + 64] for at in range(0, len(frame), 64)]

    for label, usual, job in (
        ("text deltas", 2000, lambda n: stream_of(frames("chat", "text", n))),
        ("argument deltas", 2000, lambda n: stream_of(frames("chat", "call", n))),
        ("custom-input deltas", 2000, lambda n: stream_of(frames("chat", "custom", n), CUSTOM_TOOL)),
        ("calls in one reply", 10, lambda n: stream_of(calls(n))),
        ("KB of one event, in 64-byte reads", 100, lambda n: stream_of(dribbled(1000 * n))),
        (
            "turns in a request",
            100,
            lambda n: partial(Bridge("responses", "chat").begin, encode(request("responses", n))),
        ),
    ):
        jobs = {count: job(count) for count in (usual, 10 * usual, 100 * usual)}
        times = "".join(f"{1e6 * seconds / count:9.2f}" for count, seconds in fastest(jobs, 3).items())
        print(
            f"{label:34}{times}{''.join(f'{_traced(job)[1] / count:9.0f}' for count, job in jobs.items())}", flush=True
        )


def footprint():
    print()
    chunks, body = frames("chat", "text", 2000), request("responses", turns=20)
    translate("chat", "responses", body, chunks)
    held, _ = _traced(partial(_drain, Bridge("responses", "chat"), body, chunks[:1000], close=False))
    print(f"An open stream holds {(held - 1000 * FRAGMENT) / 1000:.1f} KB beyond its text.")
    code = (
        "import time; start = time.process_time(); from codexbridge import Bridge;"
        f"stream = Bridge('responses', 'chat').begin({json.dumps(request('responses'))!r}).stream();"
        f"stream.feed({b''.join(frames('chat', deltas=5))!r}); stream.close(); print(time.process_time() - start)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
    print(f"The import and a first exchange take {1000 * seconds:.0f} ms.")


def _drain(bridge, body, chunks, close=True):
    stream = bridge.begin(body).stream()
    for chunk in chunks:
        stream.feed(chunk)
    if close:
        stream.close()
        assert stream.ending.error is None, stream.ending.error
    return stream


def _traced(job):
    """The bytes that the job's result holds, and the most that the job held."""
    tracemalloc.start()
    result = job()
    memory = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return memory
