"""Gateways for tests: as a process, or in a thread."""

import json
import os
import socket
import sys
from contextlib import contextmanager, suppress
from subprocess import PIPE, Popen, TimeoutExpired
from tempfile import NamedTemporaryFile

import httpx2

from codexbridge.gateway import load_config, running

HEAD = b"POST /v1/responses HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
_MEASURING = {name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")}


@contextmanager
def serving(*arguments, env=None, **options):
    """Yields the process and its URL. `process.log()` gives its standard error so far."""
    command = [sys.executable, "-m", "codexbridge", "serve", "--port", "0", *map(str, arguments)]
    with (
        NamedTemporaryFile("a") as log,
        Popen(command, stdout=PIPE, stderr=log, text=True, env=_MEASURING | (env or {}), **options) as process,
    ):

        def read_log():
            with open(log.name) as file:
                return file.read()

        try:
            process.log, first_line = read_log, process.stdout.readline()
            assert first_line, read_log()
            yield process, first_line.split()[-1] + "/v1"
        finally:
            process.terminate()  # so that it writes its coverage
            with suppress(TimeoutExpired):
                process.wait(5)
            process.kill()


def records_in(log):
    return [json.loads(line) for line in log.splitlines() if line.startswith("{")]


def table_for(provider, upstream="chat", **more):
    return {"upstream": upstream, "base_url": provider.url, "key": "upstream-key", **more}


@contextmanager
def gateway_of(provider, upstream="chat", **settings):
    """Yields an HTTP client of a gateway whose model `m` is the provider."""
    config = load_config(**{"models": {"m": table_for(provider, upstream)}, **settings})
    with running(config) as url, httpx2.Client(base_url=url) as client:
        yield client


def by(key):
    return {"authorization": f"Bearer {key}"}


def dial(url, data=b""):
    connection = socket.create_connection(("127.0.0.1", httpx2.URL(url).port), timeout=10)
    connection.sendall(data)
    return connection


def request_for(body):
    data = json.dumps(body).encode()
    return HEAD % len(data) + b"\r\n" + data
