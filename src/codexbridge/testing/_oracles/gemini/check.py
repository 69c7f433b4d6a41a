"""What Gemini CLI and the google-genai SDK need of a stream or reply."""

import re

from ..._findings import Finding, Findings, require
from ..._wire import Frame, Json, get, integer, mapping, objects, string
from .meaning import first_candidate
from .meaning import stream as read
from .wire import UNFRAMED

_BASE64 = re.compile(r"([\w+/-]{4})*([\w+/-]{2}(==)?|[\w+/-]{3}=?)?", re.ASCII)
ERROR_FIELDS: dict[str, object] = {"error.code": int, "error.message": str, "error.status": str}
_SHARES = ("promptTokenCount", "toolUsePromptTokenCount", "candidatesTokenCount", "thoughtsTokenCount")


def stream(frames: list[Frame]) -> Findings:
    for frame in frames:
        at = frame.position
        if "error" in frame.body:
            yield from require(at, "error", frame.body, ERROR_FIELDS)
            if frame.name != UNFRAMED or frame is not frames[-1]:
                yield Finding(at, "data-only", "an error must come last, as bare JSON with no `data:` before it")
        elif frame.name == UNFRAMED or frame.data == "[DONE]" or re.search("[\n\u2028\u2029]", frame.data):
            yield Finding(
                at, "data-only", "each frame must be one `data:` line of JSON, with U+2028 and U+2029 escaped"
            )
        else:
            yield from _chunk(at, frame.body)
    if len({string(frame.body, "responseId") for frame in frames} - {""}) > 1:
        yield Finding("stream", "stable-id", "responseId changes")
    if read(frames).ending == "cut":
        yield Finding("end of stream", "ending", "there is neither a finishReason after the last part nor an error")
    elif counted := [frame for frame in frames if get(frame.body, "usageMetadata", "totalTokenCount")]:
        yield from _usage(counted[-1].position, mapping(counted[-1].body, "usageMetadata"))


def reply(body: Json) -> Findings:
    yield from _chunk("$", body)
    yield from _usage("$.usageMetadata", mapping(body, "usageMetadata"))
    if not (get(first_candidate(body), "finishReason") or get(body, "promptFeedback", "blockReason")):
        yield Finding("$.candidates", "stop-reason", "there is neither a finishReason nor a blockReason")


def _chunk(at: str, chunk: Json) -> Findings:
    candidate = first_candidate(chunk)
    for part in objects(candidate, "content", "parts"):
        yield from require(at, "shape", candidate, {"content.role": "model"})
        if "text" in part:
            yield from require(at, "shape", part, {"text": str})
        if get(part, "functionCall", "args") is not None:
            yield from require(at, "shape", part, {"functionCall.args": dict})
        if not _BASE64.fullmatch(string(part, "thoughtSignature")):
            yield Finding(at, "shape", "thoughtSignature must be base64")


def _usage(at: str, counts: Json) -> Findings:
    if "promptTokenCount" in counts and sum(integer(counts, name) for name in _SHARES) != counts.get("totalTokenCount"):
        yield Finding(at, "usage", "the counts do not add up to totalTokenCount")
