"""A turn as Gemini chunks or as one reply."""

from collections.abc import Iterator
from typing import Any

from ..._style import Event, Style
from ..._turns import Call, Failure, Part, Reasoning, Turn, Usage
from ..._wire import Json, is_object, parse

_REASONS = {"stop": "STOP", "length": "MAX_TOKENS", "filter": "SAFETY"}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def stream(turn: Turn, style: Style) -> Iterator[Event]:
    pieces = [piece for part in turn.parts for piece in _pieces(part, style, whole=False)]
    running = turn.usage if "running_usage" in style else None
    for count, piece in enumerate(pieces):
        yield _chunk([piece], style, None, running and Usage(running.input, count))
    if turn.failure:
        yield error(turn.failure)
    elif turn.ending != "cut":
        yield _chunk([{"text": ""}], style, _REASONS[turn.ending], turn.usage)


def reply(turn: Turn, style: Style) -> Json:
    parts = [piece for part in turn.parts for piece in _pieces(part, style, whole=True)]
    return _chunk(parts, style, _REASONS.get(turn.ending), turn.usage)


def error(failure: Failure) -> Json:
    status = _STATUSES.get(failure.status, "INTERNAL" if failure.status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": failure.status, "message": failure.message, "status": status}}


def _chunk(parts: list[Json], style: Style, reason: str | None, usage: Usage | None) -> Json:
    candidate = {"content": {"parts": parts, "role": "model"}, **({"finishReason": reason} if reason else {})}
    chunk: Json = {"candidates": [{**candidate, "index": 0}]}
    if usage:
        counts = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
        }
        chunk["usageMetadata"] = {name: count for name, count in counts.items() if count}
    return chunk | {"modelVersion": style.model, "responseId": f"reply{style.serial}"}


def _pieces(part: Part, style: Style, *, whole: bool) -> list[Json]:
    """A call's signature is on its first piece, and a thought's on its last. With no thought, it is on empty text."""
    signature = getattr(part, "signature", "")
    signed = {"thoughtSignature": signature} if signature else {}
    if isinstance(part, Call):
        first, *rest = _call(part, style, in_pieces="partial_args" in style and not whole)
        return [{"functionCall": first, **signed}, *({"functionCall": piece} for piece in rest)]
    thought = {"thought": True} if isinstance(part, Reasoning) and part.text else {}
    *early, last = [part.text] if whole or not part.text else style.pieces(part.text)
    return [*({"text": piece, **thought} for piece in early), {"text": last, **thought, **signed}]


def _call(call: Call, style: Style, *, in_pieces: bool) -> list[Json]:
    """Gemini cannot spell broken arguments, so such a call is one that never ends."""
    name = {"name": call.name} if "no_ids" in style else {"id": call.id, "name": call.name}
    if not is_object(call.arguments):
        return [{**name, "willContinue": True}]
    if not in_pieces:
        return [{**name, "args": parse(call.arguments)}]
    values = [{"partialArgs": [each], "willContinue": True} for each in _leaves(parse(call.arguments), "$", style)]
    return [{**name, "willContinue": True}, *values, {}]


def _leaves(value: Any, path: str, style: Style) -> Iterator[Json]:
    if isinstance(value, dict):
        yield from (leaf for key, member in value.items() for leaf in _leaves(member, f"{path}.{key}", style))
    elif isinstance(value, list):
        yield from (leaf for at, member in enumerate(value) for leaf in _leaves(member, f"{path}[{at}]", style))
    elif isinstance(value, str):
        pieces = [value[at : at + style.fragment] for at in range(0, len(value), style.fragment)]
        yield from ({"jsonPath": path, "stringValue": piece, "willContinue": True} for piece in pieces)
        yield {"jsonPath": path, "stringValue": ""}
    else:
        kind = "nullValue" if value is None else "boolValue" if isinstance(value, bool) else "numberValue"
        yield {"jsonPath": path, kind: value}
