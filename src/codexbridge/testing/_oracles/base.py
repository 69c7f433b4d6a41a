"""What the kit must know of one protocol. An oracle is written from the vendor's documents, and not from the core."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from .._findings import Findings
from .._style import Event, Style
from .._turns import Call, Failure, Turn
from .._wire import Frame, Json, frames, is_whole

EMPTY_SCHEMA = {"type": "object", "properties": {}}
SSE_QUIRKS = ("crlf", "comments", "no_space", "no_last_blank_line", "split_surrogates", "whole_calls")
_FRAME_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _without_open_frame(capture: bytes) -> bytes:
    return capture.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rpartition(b"\n\n")[0]


@dataclass(frozen=True, kw_only=True)
class Wire:
    """How a protocol's streams are framed. The defaults are those of server-sent events."""

    content_type: str = "text/event-stream"
    is_text: bool = True
    is_whole: Callable[[bytes], bool] = is_whole
    """Whether a capture is one body rather than a stream."""
    frames: Callable[[bytes], list[Frame]] = frames
    split: Callable[[bytes], list[bytes]] = lambda capture: _FRAME_END.split(capture)[:-1]
    """The bytes of each whole frame."""
    delivered: Callable[[bytes], bytes] = _without_open_frame
    """The part of a stream on which a client acts."""
    frame: Callable[[Event, Style], bytes] = lambda event, style: style.frame(event, named=False)


@dataclass(frozen=True, kw_only=True)
class Oracle:
    """In the kit, every request holds `model` and `stream`, even where the protocol has them in the path."""

    name: str
    wire: Wire = Wire()
    quirks: tuple[str, ...] = ()
    has_clients: bool = True
    recognises: Callable[[Json], bool]
    """Whether an event, a reply or a request is this protocol's. The oracles are asked latest first."""

    # Requests.
    history_key: str
    opening: Callable[[str, Iterable[str], bool], Json]
    """From a prompt, the names of tools, and whether to stream."""
    continuation: Callable[[Json, list[Call], str], list[Json]]
    """From a whole reply, its calls and an answer to them: the entries that the history gains."""
    to_wire: Callable[[Json], tuple[str | None, Json]] = lambda request: (None, request)
    """The path and the body that a client sends for a request. The path is None where it says nothing."""
    from_wire: Callable[[str, Json], Json | None]
    """The request that a POST of this path and body stands for, or None if the path is another protocol's."""
    stable_fields: tuple[str, ...] = ()
    """Beside the history and the tools, the fields that must not change from turn to turn."""

    # Reading, which is lenient.
    read_stream: Callable[[list[Frame]], Turn]
    read_reply: Callable[[Json], Turn]
    read_history: Callable[[Json], list[Turn]]

    # Rendering.
    render_stream: Callable[[Turn, Style], Iterator[Event]]
    render_reply: Callable[[Turn, Style], Json]
    render_error: Callable[[Failure], Json]
    sends_usage: Callable[[Json], bool] = lambda request: True
    """Whether the answer to this request has token counts."""

    # Checking, which is strict.
    check_stream: Callable[[list[Frame]], Findings]
    check_reply: Callable[[Json], Findings]
    check_request: Callable[[Json], Findings]
    vendor_checks: dict[str, Callable[[Json], Findings]] = field(default_factory=dict)
    """What single vendors refuse beyond that."""
    error_fields: dict[str, object]
    """What an error's body must hold, in the form that `require` takes."""

    # What a turn can hold, and what a provider wants back.
    has_refusals: bool = True
    needs_call_ids: bool = True
    has_unsigned_reasoning: bool = True
    redacts_reasoning: bool = True
    signs_calls: bool = False
    signs_text: bool = False
    """Whether a signature holds only for the reasoning's exact text."""
    wants_signatures: Callable[[Json], bool] = lambda request: True
    returns_unsigned_reasoning: bool = False
    returns_text_with_signature: bool = True


def ends_with(suffix: str) -> Callable[[str, Json], Json | None]:
    """A `from_wire` for a protocol whose body says everything."""
    return lambda path, body: body if path.endswith(suffix) else None


def error_type(failure: Failure, server_fault: str) -> str:
    return _ERROR_TYPES.get(failure.status, server_fault if failure.status >= 500 else "invalid_request_error")


def openai_error(failure: Failure) -> Json:
    kind = error_type(failure, "server_error")
    return {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}
