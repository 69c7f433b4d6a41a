"""What a Responses stream, reply or history says."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from ..._turns import Call, Ending, Part, Reasoning, Refusal, Text, Turn
from ..._wire import Frame, Json, content, mapping, objects, string
from ..reading import ENDINGS, join, openai_usage, turn_of


def reply(body: Json) -> Turn:
    settled = {"status": "completed"} if body.get("status") == "completed" else {}  # OpenAI leaves some in progress
    return _response(body, [part for item in objects(body, "output") for part in _item(item | settled)])


def history(request: Json) -> list[Turn]:
    runs = groupby(objects(request, "input"), lambda item: item.get("role") == "assistant" or _is_output(item))
    return [Turn(*(part for item in run for part in _item(item))) for ours, run in runs if ours]


def stream(found: list[Frame]) -> Turn:
    items: dict[int | str, Json] = {}
    pieces: dict[int | str, list[str]] = defaultdict(list)
    closed, response, error = set[int | str](), Json(), None
    for frame in found:
        index = frame.item
        if frame.type in ("response.output_item.added", "response.output_item.done"):
            items[index] = mapping(frame.body, "item")
            closed |= {index} if frame.type.endswith(".done") else set()
        elif frame.type.endswith(".delta"):
            pieces[index].append(string(frame.body, "delta"))
        elif frame.type == "error":
            error = frame.body.get("error") or frame.body
        elif frame.type in ("response.completed", "response.incomplete", "response.failed"):
            response = {**mapping(frame.body, "response"), "status": frame.type.removeprefix("response.")}
            break
    parts = [] if items else [part for item in objects(response, "output") for part in _item(item)]
    for index, item in items.items():
        if index not in closed:
            so_far = join(pieces[index])
            item = {**item, "arguments": so_far, "input": so_far, "content": so_far, "summary": []}
        # Codex runs a call that gets its done event, whatever its status says.
        parts += _item({**item, "status": "completed" if index in closed else "in_progress"})
    return _response({**response, "error": response.get("error") or error}, parts)


def _response(response: Json, parts: list[Part]) -> Turn:
    reason = ENDINGS.get(string(response, "incomplete_details", "reason"), "length")
    endings: dict[str, Ending] = {"completed": "stop", "incomplete": reason, "failed": "error"}
    usage = openai_usage(counts, "input", "output") if (counts := mapping(response, "usage")) else None
    return turn_of(parts, endings.get(string(response, "status"), "cut"), usage, response.get("error"))


def _is_output(item: Json) -> bool:
    return string(item, "type") in ("reasoning", "function_call", "custom_tool_call")


def _item(item: Json) -> Iterator[Part]:
    kind = item.get("type", "message")
    if kind == "message":
        for part in content(item):
            yield Refusal(string(part, "refusal")) if part.get("type") == "refusal" else Text(string(part, "text"))
    elif kind == "reasoning":
        thought = join(string(part, "text") for part in objects(item, "summary") or content(item))
        yield Reasoning(thought, string(item, "encrypted_content"))
    elif _is_output(item):
        custom, finished = kind == "custom_tool_call", item.get("status") not in ("in_progress", "incomplete")
        name, arguments = string(item, "name"), string(item, "input" if custom else "arguments")
        yield Call(name, arguments, string(item, "call_id"), "", string(item, "namespace"), custom, finished)
