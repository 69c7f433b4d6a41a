"""The kit's oracle for the toy protocol."""

from codexbridge.testing import Call, Failure, Finding, Reasoning, Text, Turn, Usage
from codexbridge.testing._oracles.base import Oracle, Wire
from codexbridge.testing._style import dump, encode
from codexbridge.testing._wire import Frame, decode, mapping, objects, parse, string

from .protocol import PATH

ENDINGS = {"stop": "stop", "tool_calls": "stop", "length": "length", "content_filter": "filter"}


def frames(capture):
    lines = [line for line in decode(capture).split("\n") if line.strip()]
    return [Frame(f"line {number}", "", line, mapping(parse(line))) for number, line in enumerate(lines, 1)]


def part_in(event):
    if "use" in event:
        return Call(string(event, "use"), string(event, "with"), string(event, "id"))
    return Text(string(event, "say")) if "say" in event else Reasoning(string(event, "think"), string(event, "seal"))


def meaning(events):
    parts = []
    for event in events:
        if "oops" in event:
            return Turn(*parts, failure=Failure(message=string(event, "oops", "message")))
        if "end" in event:
            usage = Usage(*event["spent"]) if isinstance(event.get("spent"), list) else None
            return Turn(*parts, ending=ENDINGS.get(string(event, "end"), "error"), usage=usage)
        if event.get("say") or event.get("think") or event.keys() & {"use", "seal"}:
            parts.append(part_in(event))
    return Turn(*parts, ending="cut")


def events(turn, pieces):
    for part in turn.parts:
        if isinstance(part, Call):
            if isinstance(parse(part.arguments), dict) or turn.ending == "stop":
                yield {"use": part.name, "id": part.id, "with": part.arguments}
            continue
        yield from ({"think" if isinstance(part, Reasoning) else "say": piece} for piece in pieces(part.text))
        if isinstance(part, Reasoning) and part.signature:
            yield {"think": "", "seal": part.signature}
    if turn.failure:
        yield {"oops": {"message": turn.failure.message}}
    elif turn.ending != "cut":
        spent = {"spent": [turn.usage.input, turn.usage.output, turn.usage.cached]} if turn.usage else {}
        yield {"end": {"filter": "content_filter"}.get(turn.ending, turn.ending), **spent}


def one_ending(found):
    if [index for index, event in enumerate(found) if event.keys() & {"end", "oops"}] != [len(found) - 1]:
        yield Finding("$", "ending", "the last event, and no other, must be an ending")


def answered(body):
    lines = objects(body, "lines")
    if sorted(line["id"] for line in lines if "use" in line) != sorted(line["id"] for line in lines if "got" in line):
        yield Finding("$.lines", "pairing", "each call needs one result")


def continuation(reply, calls, answer):
    said = [{"who": "assistant", **event} for event in reply["all"][:-1]]
    return [
        *said,
        *([{"who": "tool", "id": call.id, "got": answer} for call in calls] or [{"who": "user", "say": answer}]),
    ]


def to_wire(request):
    body = {name: value for name, value in request.items() if name not in ("model", "stream")}
    return f"/toy/{request['model']}/{'trickle' if request['stream'] else 'tell'}", body


def from_wire(path, body):
    found = PATH.search(path)
    return found and body | {"model": found["model"], "stream": found["how"] == "trickle"}


ORACLE = Oracle(
    name="toy",
    wire=Wire(
        content_type="application/x-ndjson",
        is_whole=lambda capture: capture.startswith(b"{") and b"\n" not in capture,
        frames=frames,
        split=lambda capture: [line + b"\n" for line in capture.split(b"\n")[:-1]],
        delivered=lambda capture: b"".join(capture.rpartition(b"\n")[:2]),
        frame=lambda event, style: encode(dump(event) + "\n"),
    ),
    recognises=lambda body: bool(body.keys() & {"lines", "all", "say", "think", "use", "end", "oops"}),
    history_key="lines",
    opening=lambda prompt, tools, stream: {"lines": [{"who": "user", "say": prompt}], "kit": list(tools)},
    continuation=continuation,
    to_wire=to_wire,
    from_wire=from_wire,
    read_stream=lambda found: meaning([frame.body for frame in found]),
    read_reply=lambda body: meaning(objects(body, "all") or [body]),
    read_history=lambda body: [Turn(part_in(line)) for line in body["lines"] if line["who"] == "assistant"],
    render_stream=lambda turn, style: events(turn, style.pieces),
    render_reply=lambda turn, style: {"all": list(events(turn, lambda text: [text] if text else []))},
    render_error=lambda failure: {"oops": {"message": failure.message}},
    check_stream=lambda found: one_ending([frame.body for frame in found]),
    check_reply=lambda body: one_ending(objects(body, "all") or [body]),
    check_request=answered,
    error_fields={"oops.message": str},
    has_refusals=False,
    redacts_reasoning=False,
    returns_unsigned_reasoning=True,
)
