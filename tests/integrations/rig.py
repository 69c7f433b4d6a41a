"""What the tests of the I/O layers share."""

import socket
import time

from codexbridge.testing import check, read

PATHS = {"responses": "/v1/responses", "chat": "/v1/chat/completions", "messages": "/v1/messages"}
LONG = "A reply long enough to come in a good many fragments. " * 3


def question(protocol="responses", stream=True, **fields):
    said = {"input": "Hi"} if protocol == "responses" else {"messages": [{"role": "user", "content": "Hi"}]}
    return {"model": "m", "stream": stream, **said, **({"max_tokens": 99} if protocol == "messages" else {}), **fields}


def understood(body, protocol="responses"):
    """The turn in a reply, which must be well formed."""
    assert not (findings := check(body, protocol)), findings
    return read(body, protocol)


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return True


def unused_url():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"http://127.0.0.1:{probe.getsockname()[1]}"
