import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest


@pytest.fixture(scope="session")
def require():
    """Skips a test whose outside tool is missing. In CI, that is a failure."""

    def require(found, name):
        if not found:
            (pytest.fail if os.environ.get("CODEXBRIDGE_REQUIRE_ALL") else pytest.skip)(f"{name} is not installed")
        return found

    return require


@pytest.fixture(scope="session")
def run_server(tmp_path_factory):
    """Runs a command, with a free loopback port for its `{port}`, and yields the process and the port."""

    @contextmanager
    def run_server(*command, env=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        log = tmp_path_factory.mktemp("server") / "log"
        command = [str(word).replace("{port}", str(port)) for word in command]
        with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, env=env) as process:
            try:
                deadline = time.monotonic() + 60
                while not _listens(port):
                    assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                    time.sleep(0.02)
                yield process, port
            finally:
                process.kill()

    return run_server


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def redis_url(require, run_server, tmp_path_factory):
    program, folder = require(shutil.which("redis-server"), "redis-server"), tmp_path_factory.mktemp("redis")
    with run_server(program, "--bind", "127.0.0.1", "--port", "{port}", "--save", "", "--dir", folder) as (_, port):
        yield f"redis://127.0.0.1:{port}/0"
