"""Turns as bytes. The scripted provider and the strategies both use these renderers."""

from collections.abc import Iterable
from dataclasses import replace

from ._oracles import ORACLES, QUIRKS
from ._style import Style, dump, encode
from ._turns import Call, Failure, Protocol, Turn


def render(
    turn: Turn,
    protocol: Protocol,
    *,
    stream: bool = True,
    quirks: Iterable[str] = (),
    fragment: int = 8,
    model: str = "scripted",
    serial: int = 1,
) -> list[bytes]:
    """The turn as frames of `fragment` characters each, or as one whole body. `serial` goes into the ids.

    `quirks` are names from `QUIRKS`; those of other protocols are ignored.
    """
    oracle, named = ORACLES[protocol], frozenset(quirks)
    if unknown := named.difference(*QUIRKS.values()):
        raise ValueError(f"unknown quirks: {', '.join(sorted(unknown))}")
    style = Style(named.intersection(oracle.quirks), fragment, model, serial)
    parts = [
        replace(part, id=part.id or f"call_{serial}_{index}") if isinstance(part, Call) else replace(part)
        for index, part in enumerate(turn.parts)
    ]
    turn = Turn(*parts, ending=turn.ending, usage=turn.usage, failure=turn.failure)
    if not stream:
        body = error_body(protocol, turn.failure) if turn.failure else encode(dump(oracle.render_reply(turn, style)))
        return [body[: len(body) // 2] if turn.ending == "cut" else body]
    frames = [oracle.wire.frame(event, style) for event in oracle.render_stream(turn, style)]
    if frames and "no_last_blank_line" in style:
        frames[-1] = frames[-1].rstrip()
    return frames


def error_body(protocol: Protocol, failure: Failure) -> bytes:
    return encode(dump(ORACLES[protocol].render_error(failure)))
