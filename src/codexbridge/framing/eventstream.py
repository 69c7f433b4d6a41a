"""Amazon's binary event stream.

A frame is its length, its headers' length, a CRC-32 of those two, the headers, a JSON payload, and a CRC-32 of it all.
"""

from binascii import a2b_base64, crc32
from functools import lru_cache
from struct import Struct

import msgspec

from ..errors import UpstreamError
from ..support.codec import loads_object
from ..support.upstream_errors import read_error
from .base import Event, Framing, Splitter

_PRELUDE = Struct(">III")
_CHECKSUM = Struct(">I")
_SMALLEST_FRAME = _PRELUDE.size + _CHECKSUM.size
_LONGEST_USUAL_HEADERS = 256
_STRING = 7
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 6: None, _STRING: None, 8: 8, 9: 16}  # None: the value says


class _Chunk(msgspec.Struct):
    """How Bedrock wraps an event of the model's own protocol."""

    base64: str = msgspec.field(name="bytes")


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class _LengthSplitter(Splitter):
    __slots__ = ()

    def _cut(self, chunk: bytes) -> list[bytes]:
        pending, frames, start = self.pending, [], 0
        pending += chunk
        while len(pending) - start >= _PRELUDE.size:
            size, _, checksum = _PRELUDE.unpack_from(pending, start)
            if crc32(pending[start : start + 8]) != checksum or size < _SMALLEST_FRAME:
                # No later frame can be found. `decode` will refuse this much of one, which fails the stream.
                frames.append(bytes(pending[start : start + _PRELUDE.size]))
                start = len(pending)
            elif start + size <= len(pending):
                frames.append(bytes(pending[start : start + size]))
                start += size
            else:
                self.overflowed = size > self._limit
                break
        del pending[:start]
        return frames


class _EventStream(Framing):
    content_type = "application/vnd.amazon.eventstream"
    splitter = _LengthSplitter

    def decode(self, frame: bytes) -> Event:
        if len(frame) < _SMALLEST_FRAME:
            raise ValueError("a frame's length is damaged")
        size, headers_size, _ = _PRELUDE.unpack_from(frame)
        if size != len(frame) or headers_size > size - _SMALLEST_FRAME or frame[-4:] != _checksum(frame[:-4]):
            raise ValueError("a frame does not match its checksum")
        payload_start = _PRELUDE.size + headers_size
        read = _usual_headers if headers_size <= _LONGEST_USUAL_HEADERS else _headers
        headers, payload = read(frame[_PRELUDE.size : payload_start]), frame[payload_start:-4]
        if headers.get(b":message-type", b"event") != b"event":
            raise _failure(headers, payload)
        name = headers.get(b":event-type", b"")
        if name == b"chunk":
            return a2b_base64(_decode_chunk(payload).base64, strict_mode=True), b""
        return payload, name

    def frame(self, data: bytes, name: str | None = None) -> bytes:
        value = (name or "").encode()
        headers = b"\x0b:event-type%c%b%b" % (_STRING, len(value).to_bytes(2), value)
        lengths = (_SMALLEST_FRAME + len(headers) + len(data)).to_bytes(4) + len(headers).to_bytes(4)
        frame = lengths + _checksum(lengths) + headers + data
        return frame + _checksum(frame)


EVENT_STREAM = _EventStream()


def _checksum(data: bytes) -> bytes:
    return _CHECKSUM.pack(crc32(data))


def _headers(block: bytes) -> dict[bytes, bytes]:
    """Each is a name's length, the name, a type and a value."""
    headers, at = {}, 0
    while at < len(block):
        type_at = at + 1 + block[at]
        if type_at >= len(block) or block[type_at] not in _VALUE_SIZES:
            raise ValueError("a frame's header has no known type")
        name, size, at = block[at + 1 : type_at], _VALUE_SIZES[block[type_at]], type_at + 1
        if size is None:
            size, at = int.from_bytes(block[at : at + 2]), at + 2
        headers[name], at = block[at : at + size], at + size
    if at > len(block):
        raise ValueError("a frame's header is cut off")
    return headers


_usual_headers = lru_cache(64)(_headers)  # a stream repeats a handful


def _failure(headers: dict[bytes, bytes], payload: bytes) -> UpstreamError:
    kind = (headers.get(b":exception-type") or headers.get(b":error-code", b"error")).decode(errors="replace")
    fields = loads_object(payload) or {"message": headers.get(b":error-message", payload).decode(errors="replace")}
    return read_error({**fields, "type": kind})
