"""Turns as bytes. The scripted provider and the strategies both use these renderers."""

from collections.abc import Iterable
from dataclasses import replace

from .._turns import Call, Failure, Protocol, Turn
from . import chat, messages, responses
from .style import QUIRKS, Style, dump, encode, error

_RENDERERS = {"chat": chat, "responses": responses, "messages": messages}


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
    """The turn as SSE frames of `fragment` characters each, or as one whole body. `serial` goes into the ids.

    `quirks` are names from `QUIRKS`; those of other protocols are ignored.
    """
    style = Style(frozenset(quirks), fragment, model, serial)
    if unknown := style.quirks.difference(*QUIRKS.values()):
        raise ValueError(f"unknown quirks: {', '.join(sorted(unknown))}")
    parts = [
        replace(part, id=part.id or f"call_{serial}_{index}") if isinstance(part, Call) else replace(part)
        for index, part in enumerate(turn.parts)
    ]
    turn = Turn(*parts, ending=turn.ending, usage=turn.usage, failure=turn.failure)
    if not stream:
        body = (
            error_body(protocol, turn.failure)
            if turn.failure
            else encode(dump(_RENDERERS[protocol].reply(turn, style)))
        )
        return [body[: len(body) // 2] if turn.ending == "cut" else body]
    named = protocol == "messages" or (protocol == "responses" and "no_event_lines" not in style)
    frames = [style.frame(event, named) for event in _RENDERERS[protocol].stream(turn, style)]
    if frames and "no_last_blank_line" in style:
        frames[-1] = frames[-1].rstrip()
    return frames


def error_body(protocol: Protocol, failure: Failure) -> bytes:
    return encode(dump(error(protocol, failure)))
