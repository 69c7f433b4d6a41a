"""Gemini's streams: `data:` frames that may be followed by an error as bare JSON, or else one JSON array."""

import json
import re
from typing import Any

from ..._style import Event, Style, dump, encode
from ..._wire import LINE_END, Frame, Json, decode, frames, mapping, objects, parse
from ..base import Wire

UNFRAMED = "unframed"
"""The name of a frame that stands for whatever lies outside the `data:` lines."""
_SSE = Wire()
_BARE_JSON = re.compile(r"^\{", re.MULTILINE)


def respelled(fields: Any) -> Json:
    """An object with its own keys in camel case, and without nulls."""
    named = mapping(fields).items()
    return {re.sub("_(.)", lambda found: found[1].upper(), key): value for key, value in named if value is not None}


def members(value: Any) -> list[Json]:
    """The objects of a list, for which a lone object may stand."""
    return [respelled(each) for each in ([value] if isinstance(value, dict) else objects(value))]


def _frames(capture: bytes) -> list[Frame]:
    text = decode(capture)
    if text.lstrip().startswith("["):
        chunks = enumerate(objects(parse(text)), 1)
        return [Frame(f"element {n}", UNFRAMED * ("error" in chunk), json.dumps(chunk), chunk) for n, chunk in chunks]
    bare = _BARE_JSON.search(text)
    framed, tail = (text[: bare.start()], text[bare.start() :]) if bare else (text, "")
    lines = enumerate(LINE_END.split(framed), 1)
    stray = [(number, line) for number, line in lines if line.strip() and not line.startswith("data:")]
    found = [Frame(f"line {number}", UNFRAMED, line, {"line": line}) for number, line in stray]
    found += frames(framed.encode())
    return [*found, Frame("end of stream", UNFRAMED, tail, mapping(parse(tail)))] if tail else found


def _frame(event: Event, style: Style) -> bytes:
    if isinstance(event, dict) and "error" in event:
        return encode(f"{dump(event)}\n")
    return style.frame(event, named=False)


def _delivered(capture: bytes) -> bytes:
    return capture if _BARE_JSON.search(decode(capture)) else _SSE.delivered(capture)


WIRE = Wire(frames=_frames, frame=_frame, delivered=_delivered)
