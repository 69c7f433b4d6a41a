"""A turn as Responses events or as a response."""

from collections.abc import Iterator

from ..._style import Event, Style, left_open
from ..._turns import Call, Part, Reasoning, Refusal, Turn
from ..._wire import DONE, Json
from ..base import openai_error

# With the keys that `_response` sets, these are the ones that the Open Responses specification requires.
SETTINGS: Json = {
    **dict.fromkeys(["previous_response_id", "instructions", "reasoning", "max_output_tokens", "max_tool_calls"]),
    **dict.fromkeys(["completed_at", "incomplete_details", "error", "usage", "safety_identifier", "prompt_cache_key"]),
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "temperature": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "top_logprobs": 0,
    "truncation": "disabled",
    "store": False,
    "background": False,
    "service_tier": "default",
    "metadata": {},
}


def stream(turn: Turn, style: Style) -> Iterator[Event]:
    for number, event in enumerate(_events(turn, style)):
        if "rotating_ids" in style:
            event |= {key: {**event[key], "id": f"id{number}"} for key in ("item", "response") if key in event}
            event |= {"item_id": f"id{number}"} if "item_id" in event else {}
        yield event if "no_sequence_numbers" in style else {**event, "sequence_number": number}
    if turn.ending != "cut" and "no_done" not in style:
        yield DONE


def reply(turn: Turn, style: Style) -> Json:
    output = [_item(turn, index, style) for index in range(len(turn.parts))]
    response = _response(style, "completed") | {"output": output}
    if turn.failure:
        cause = {"code": turn.failure.code or "server_error", "message": turn.failure.message}
        return response | {"status": "failed", "error": cause}
    if turn.usage:
        response["usage"] = {
            "input_tokens": turn.usage.input,
            "input_tokens_details": {"cached_tokens": turn.usage.cached, "cache_write_tokens": 0},
            "output_tokens": turn.usage.output,
            "output_tokens_details": {"reasoning_tokens": turn.usage.reasoning},
            "total_tokens": turn.usage.input + turn.usage.output,
        }
    if reason := {"length": "max_output_tokens", "filter": "content_filter"}.get(turn.ending):
        return response | {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return response | {"completed_at": 2}


def _response(style: Style, status: str) -> Json:
    head = {"id": f"resp_{style.serial}", "object": "response", "created_at": 1, "model": style.model}
    return {**head, "status": status, "output": [], **SETTINGS}


def _events(turn: Turn, style: Style) -> Iterator[Json]:
    yield {"type": "response.created", "response": _response(style, "in_progress")}
    for index, part in enumerate(turn.parts):
        if "keepalive" in style:
            yield {"type": "keepalive"}
        unclosed = left_open(turn, part) and not ("half_call_done" in style and turn.ending == "length")
        for name, fields in _item_events(part, _item(turn, index, style), style):
            if unclosed and name.endswith(".done"):
                break
            yield {"type": f"response.{name}", "output_index": index, **fields}
    if turn.failure:
        yield {"type": "error", **openai_error(turn.failure)}
    if turn.ending != "cut":
        response = reply(turn, style)
        if "empty_final_output" in style:
            response["output"] = []
        yield {"type": f"response.{response['status']}", "response": response}


def _item(turn: Turn, index: int, style: Style) -> Json:
    part, suffix = turn.parts[index], f"{style.serial}_{index}"
    status = "incomplete" if left_open(turn, part) else "completed"
    if isinstance(part, Call):
        call = {"status": status, "call_id": part.id, "name": part.name}
        call |= {"namespace": part.namespace} if part.namespace else {}
        if part.custom:
            return {"type": "custom_tool_call", "id": f"ctc_{suffix}", **call, "input": part.arguments}
        return {"type": "function_call", "id": f"fc_{suffix}", **call, "arguments": part.arguments}
    if isinstance(part, Reasoning):
        key, kind = ("content", "reasoning_text") if "raw_reasoning" in style else ("summary", "summary_text")
        item: Json = {"type": "reasoning", "id": f"rs_{suffix}", "summary": []}
        item |= {key: [{"type": kind, "text": part.text}]} if part.text else {}
        return item | ({"encrypted_content": part.signature} if part.signature else {})
    said: Json = {"type": "output_text", "text": part.text, "annotations": []}
    said = {"type": "refusal", "refusal": part.text} if isinstance(part, Refusal) else said
    return {"type": "message", "id": f"msg_{suffix}", "status": status, "role": "assistant", "content": [said]}


def _item_events(part: Part, item: Json, style: Style) -> Iterator[tuple[str, Json]]:
    blanks: Json = {"status": "in_progress", "arguments": "", "input": "", "content": [], "summary": []}
    opening = {key: blanks.get(key, value) for key, value in item.items() if key != "encrypted_content"}
    yield "output_item.added", {"item": opening}
    place = {"item_id": item["id"]}
    if isinstance(part, Call):
        name, key = ("custom_tool_call_input", "input") if part.custom else ("function_call_arguments", "arguments")
        for piece in [] if "no_argument_deltas" in style else style.arguments(part):
            yield f"{name}.delta", {**place, "delta": piece}
        yield f"{name}.done", {**place, "name": part.name, key: part.arguments}
    for said in item.get("summary") or item.get("content") or []:
        key = "refusal" if "refusal" in said else "text"
        name, wrapper, counter = said["type"], "content_part", "content_index"
        if name == "summary_text":
            name, wrapper, counter = "reasoning_summary_text", "reasoning_summary_part", "summary_index"
        place[counter] = 0
        logprobs: Json = {"logprobs": []} if name == "output_text" else {}
        yield f"{wrapper}.added", {**place, "part": {**said, key: ""}}
        yield from ((f"{name}.delta", {**place, "delta": piece, **logprobs}) for piece in style.pieces(said[key]))
        yield f"{name}.done", {**place, key: said[key], **logprobs}
        yield f"{wrapper}.done", {**place, "part": said}
    yield "output_item.done", {"item": item}
