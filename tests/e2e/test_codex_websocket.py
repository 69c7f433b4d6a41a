"""The real Codex CLI over the gateway's WebSocket."""

import asyncio
from contextlib import contextmanager, suppress
from threading import Thread
from urllib.parse import urlsplit

from codexbridge.testing import Call, Turn, read_history

STEPS = [Turn(Call("exec_command", {"cmd": f"echo $((6*{factor}))-ran"})) for factor in (7, 8)]


@contextmanager
def tapped(url, *, drops_websockets):
    """A TCP relay before the gateway. It yields its URL and each connection's first word, GET for a WebSocket."""
    methods, loop = [], asyncio.new_event_loop()

    async def copy(reader, writer, data, is_doomed):
        with suppress(OSError):
            while data and not (is_doomed and b"response.output_item.added" in data):
                writer.write(data)
                data = await reader.read(1 << 16)
        writer.transport.abort()

    async def connection(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        methods.append(head.split()[0].decode())
        gateway_reader, gateway_writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        sending = loop.create_task(copy(reader, gateway_writer, head, False))
        await copy(gateway_reader, writer, await gateway_reader.read(1), drops_websockets and head.startswith(b"GET"))
        await sending

    server = loop.run_until_complete(asyncio.start_server(connection, "127.0.0.1", 0))
    (thread := Thread(target=loop.run_forever)).start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", methods
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()


def test_finishes_a_tool_loop_on_one_socket(codex, gateway, upstream):
    provider = upstream.play([*STEPS, "Done."], deepseek=True)
    with tapped(gateway("deepseek"), drops_websockets=False) as (url, methods):
        assert codex.aim(url, supports_websockets=True).run().answer == "Done."
    last = provider.requests[-1]
    assert methods == ["GET"] and not provider.refusals and len(read_history(last.json, "chat")) == 2
    assert [last.body.count(text) for text in (b"Do it.", b"42-ran", b"48-ran", b'"role":"system"')] == [1] * 4


def test_falls_back_to_http_when_the_socket_drops(codex, gateway, upstream):
    provider = upstream.play(lambda request: "Done." if b"42-ran" in request.body else STEPS[0])
    with tapped(gateway("deepseek"), drops_websockets=True) as (url, methods):
        run = codex.aim(url, supports_websockets=True, stream_max_retries=1).run()
    assert run.answer == "Done." and len(run.items("command_execution")) == 1 and not provider.refusals
    assert (methods[0], methods[-1]) == ("GET", "POST")
