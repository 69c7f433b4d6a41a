"""A real server for an ASGI app, for clients that need a socket."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def serve(app: Callable[..., Any]) -> Iterator[str]:
    """Runs an ASGI app on a free loopback port, in a thread, and yields its URL, such as `http://127.0.0.1:4321`."""
    from codexbridge.support.extras import needs

    with needs("testing"):
        import uvicorn

    config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small frame waits for an ACK
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.01)
                if not thread.is_alive():
                    raise RuntimeError("the app failed to start")
            yield url
        finally:
            server.should_exit = True
            thread.join()
