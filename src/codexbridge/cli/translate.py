"""`codexbridge translate`."""

import argparse
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any, cast

from ..bridge import Bridge
from ..errors import BridgeError
from ..exchange import Exchange
from ..protocols import CLIENTS, UPSTREAMS
from ..providers import get_profile
from ..support.codec import loads

_OPENING = re.compile(rb"[{\[:]|[a-z]+(:|\Z)")  # a pipe may deliver less than a field's name
_DESCRIPTION = """Translate a stream, a reply or a request; which it is shows from its content. A provider's name
may stand for its protocol: after --from for a stream or a reply, after --to for a request. Diagnostics go to standard
error. The exit status is 1 if the turn failed, and 2 if the input was refused."""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("translate", help="translate a stream, a reply or a request", description=_DESCRIPTION)
    parser.add_argument("--from", dest="source", required=True, metavar="PROTOCOL", help=", ".join(UPSTREAMS))
    parser.add_argument("--to", dest="target", required=True, metavar="PROTOCOL")
    parser.add_argument("--request", type=Path, help="the client's request, to restore its tools in a stream or reply")
    parser.add_argument("--strict", action="store_true", help="refuse a request that would lose anything")
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="standard input if left out")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    with cast(BufferedReader, sys.stdin.buffer) if args.file == "-" else open(args.file, "rb") as file:
        chunks = iter(file.read1, b"")
        first = next((chunk for chunk in chunks if chunk.removeprefix(BOM_UTF8).strip()), b"")
        opening = first.removeprefix(BOM_UTF8).lstrip()
        if not _OPENING.match(opening):
            cause = "neither JSON nor a stream of server-sent events" if opening else "empty"
            raise BridgeError(f"The input is {cause}.", code="bridge.input.invalid")
        if opening.startswith((b"{", b"[")):
            exchange = _translate_json(first + file.read(), args)
        else:
            exchange = _translate_stream(chain([first], chunks), args)
    for diagnostic in exchange.diagnostics:
        print(diagnostic, file=sys.stderr)
    if exchange.ending and exchange.ending.error:
        print(f"failed: {exchange.ending.error.message}", file=sys.stderr)
        return 1
    return 0


def _translate_stream(chunks: Iterator[bytes], args: argparse.Namespace) -> Exchange[Any]:
    exchange = _reply_exchange(args, streaming=True)
    stream = exchange.stream()
    for chunk in chunks:
        _write(stream.feed(chunk))
    _write(stream.close())
    return exchange


def _translate_json(data: bytes, args: argparse.Namespace) -> Exchange[Any]:
    try:
        body = loads(data)
    except ValueError as error:
        raise BridgeError(f"The input is not valid JSON: {error}", code="bridge.input.invalid") from None
    if isinstance(body, dict) and any(body.keys() & client.conversation_keys for client in CLIENTS.values()):
        exchange = Bridge(get_profile(args.source).protocol, args.target, strict=args.strict).begin(data)
        _write(exchange.request.body + b"\n")
    else:
        exchange = _reply_exchange(args, streaming=False)
        _write(exchange.reply(200, data).body + b"\n")
    return exchange


def _reply_exchange(args: argparse.Namespace, *, streaming: bool) -> Exchange[Any]:
    bridge = Bridge(get_profile(args.target).protocol, args.source)
    return (
        bridge.begin(args.request.read_bytes()) if args.request else bridge.begin_without_request(streaming=streaming)
    )


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
