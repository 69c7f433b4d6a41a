"""Gateways as child processes on loopback, and what Linux says that they have used."""

import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


def codexbridge(upstream_url):
    return [sys.executable, "-m", "codexbridge", "serve", "--upstream", "chat", "--base-url", upstream_url]


@contextmanager
def running(command):
    """Adds `--port` to the command, runs it, and yields its process id and its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen([*command, "--port", str(port)], cwd=home, env={"HOME": home}, **quiet) as process,
    ):
        try:
            while not _listens(port):
                assert process.poll() is None, f"{command} did not start"
                time.sleep(0.02)
            yield process.pid, port
        finally:
            process.kill()


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def megabytes(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
