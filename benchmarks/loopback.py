"""An upstream and gateways on loopback, and what Linux says that a gateway has used."""

import asyncio
import os
import re
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

from aiohttp import web

from .workloads import frames

MARK = "<mark>"
START_SECONDS = 90


@cache
def marked_frames(deltas):
    """A stream whose text begins with `MARK`."""
    first, *rest = frames("chat", deltas=deltas)
    return [first, re.sub(rb'"content":\s*"', f'"content":"{MARK}'.encode(), rest[0], count=1), *rest[1:]]


async def provide(request):
    """The last message is `NAME DELTAS GAP`. The name leads the reply's text, so that no two replies are the same."""
    said = (await request.json())["messages"][-1]["content"]
    name, deltas, gap = (said if isinstance(said, str) else said[0]["text"]).split()
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    with suppress(ConnectionError):
        for frame in marked_frames(int(deltas)):
            await response.write(frame.replace(MARK.encode(), name.encode()))
            if float(gap):
                await asyncio.sleep(float(gap))
    return response


@asynccontextmanager
async def upstream(certificate=None):
    """Yields its base URL. With a path for a `certificate`, it makes one there and speaks TLS."""
    tls = None
    if certificate:
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=loopback -addext subjectAltName=IP:127.0.0.1"
        key = f"{certificate}.key"
        subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate, key)
    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/v1/chat/completions", provide)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls, backlog=4096).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


class Server:
    """A process and its workers."""

    def __init__(self, leader, port):
        self.leader, self.url = leader, f"http://127.0.0.1:{port}/v1/responses"

    def processes(self):
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(ProcessLookupError):
                if os.getpgid(int(path.name)) == self.leader:
                    yield path

    def cpu_seconds(self):
        threads = (thread for process in self.processes() for thread in process.glob("task/*/schedstat"))
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def megabytes(self, field="VmRSS"):
        sizes = (re.search(rf"{field}:\s*(\d+)", (process / "status").read_text()) for process in self.processes())
        return sum(int(size[1]) for size in sizes) / 1024


@asynccontextmanager
async def running(command, config="", **variables):
    """Adds `--port` to the command, and runs it in a fresh folder where its `--config` file holds `config`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, open(f"{home}/log", "w") as log:
        if config:
            Path(home, command[command.index("--config") + 1]).write_text(config)
        environment = {"HOME": home, "TMPDIR": home, **variables}
        options = {"cwd": home, "env": environment, "stdout": log, "stderr": log, "process_group": 0}
        with subprocess.Popen([*command, "--port", str(port)], **options) as process:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not _listens(port):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise ChildProcessError(f"it did not start: {Path(log.name).read_text()[-200:].strip()}")
                    await asyncio.sleep(0.05)
                yield Server(process.pid, port)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
