"""Amazon's event stream. As in boto3, an event is an object whose one key is its name."""

import struct
from zlib import crc32

from ..._style import Event, Style, dump, encode
from ..._wire import Frame, decode, mapping, parse

_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # the other two types begin with their length


def frame(event: Event, style: Style) -> bytes:
    [(name, fields)] = mapping(event).items()
    kind = "exception" if name.endswith("Exception") else "event"
    named = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH{len(value)}s", len(key), key.encode(), 7, len(value), value.encode())
        for key, value in named.items()
    )
    payload = encode(dump(fields | {"p": "abcdefgh"} if "padding" in style else fields))
    return _summed(_summed(struct.pack(">II", 16 + len(headers) + len(payload), len(headers))) + headers + payload)


def split(capture: bytes) -> list[bytes]:
    """The frames, up to the first that is cut or damaged."""
    found, at = [], 0
    while len(raw := capture[at : at + int.from_bytes(capture[at : at + 4])]) >= 16:
        if raw[:12] != _summed(raw[:8]) or raw != _summed(raw[:-4]) or len(raw) != int.from_bytes(raw[:4]):
            break
        found.append(raw)
        at += len(raw)
    return found


def frames(capture: bytes) -> list[Frame]:
    """What follows the last good frame becomes one that has no name."""
    found, whole = [], split(capture)
    for number, raw in enumerate(whole, 1):
        end = 12 + int.from_bytes(raw[4:8])
        headers, data = _headers(raw[12:end]), decode(raw[end:-4])
        name = headers.get(":event-type") or headers.get(":exception-type") or "unnamedException"
        fields = parse(data) if data else {"message": headers.get(":error-message")}
        found.append(Frame(f"event {number}", name, data, {name: fields} if isinstance(fields, dict) else {}))
    if sum(map(len, whole)) < len(capture):
        found.append(Frame(f"event {len(found) + 1}", "", "(a cut or damaged frame)", {}))
    return found


def _summed(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4)


def _headers(block: bytes) -> dict[str, str]:
    headers = {}
    while len(block) > (length := block[0] if block else 0) + 1:
        name, kind, block = block[1 : 1 + length], block[1 + length], block[2 + length :]
        size = _VALUE_SIZES.get(kind)
        if size is None:
            size, block = int.from_bytes(block[:2]), block[2:]
        headers[decode(name)], block = decode(block[:size]), block[size:]
    return headers
