"""What Codex, the SDKs and the Open Responses specification need of a Responses stream or reply."""

from collections import defaultdict
from typing import Any

from ..._findings import Finding, Findings, require
from ..._wire import DONE, Frame, Json, get, integer, mapping, objects, string
from .render import SETTINGS

_TERMINALS = ("response.completed", "response.incomplete", "response.failed")
_ITEM_FIELDS: dict[str, dict[str, Any]] = {
    "message": {"role": "assistant", "content": list},
    "reasoning": {"summary": list},
    "function_call": {"call_id": str, "name": str, "arguments": str},
    "custom_tool_call": {"call_id": str, "name": str, "input": str},
}
# For each kind of delta: the item's field that it adds up to, and the key of the text in each part of that field.
_TARGETS = {
    "response.output_text.delta": ("content", "text"),
    "response.reasoning_text.delta": ("content", "text"),
    "response.refusal.delta": ("content", "refusal"),
    "response.reasoning_summary_text.delta": ("summary", "text"),
    "response.function_call_arguments.delta": ("arguments", ""),
    "response.custom_tool_call_input.delta": ("input", ""),
}


def stream(frames: list[Frame]) -> Findings:
    events = [frame for frame in frames if frame.body]
    if events and events[0].type != "response.created":
        yield Finding(events[0].position, "opening", "response.created must come first")
    items, number, ended = _Items(), -1, False
    for event in events:
        at = event.position
        if ended:
            yield Finding(at, "ending", f"{event.type} comes after the terminal event")
            continue
        yield from require(at, "shape", event.body, {"type": str})
        if event.name != event.type:
            yield Finding(at, "specification", "the event line must repeat the type")
        if type(event.body.get("sequence_number")) is not int or event.body["sequence_number"] <= number:
            yield Finding(at, "specification", "sequence_number must be present and rising")
        number = integer(event.body, "sequence_number")
        if "response" in event.body and get(event.body, "response", "id") != get(events[0].body, "response", "id"):
            yield Finding(at, "stable-id", "the response's id changed")
        if event.item != "" or event.type in _TARGETS or event.type.startswith("response.output_item."):
            yield from items.see(event)
        if ended := event.type in _TERMINALS:
            yield from require(at, "ending", event.body, {"response.status": event.type.removeprefix("response.")})
            yield from _response(at, mapping(event.body, "response"))
            yield from items.end(event)
    if not ended:
        yield Finding("end of stream", "ending", "there is no completed, incomplete or failed event")
    elif frames[-1].data != DONE:
        yield Finding("end of stream", "specification", "the stream must end with [DONE]")


def reply(body: Json) -> Findings:
    yield from require("$", "shape", body, {"object": "response", "status": str})
    yield from _response("$", body)
    for index, item in enumerate(objects(body, "output")):
        yield from _item(f"$.output[{index}]", item)


def _response(at: str, response: Json) -> Findings:
    yield from require(at, "shape", response, {"id": str, "output": list})
    if missing := [key for key in SETTINGS if key not in response]:
        yield Finding(at, "specification", f"the response lacks {', '.join(missing)}")
    if response.get("status") == "failed":
        yield from require(at, "error", response, {"error.code": str, "error.message": str})
    if response.get("status") == "incomplete":
        yield from require(at, "ending", response, {"incomplete_details.reason": str})
    if response.get("usage") is not None:
        counts = ["input_tokens", "output_tokens", "total_tokens"]
        details = {"input_tokens_details": "cached_tokens", "output_tokens_details": "reasoning_tokens"}
        counts += [f"{key}.{count}" for key, count in details.items() if get(response, "usage", key) is not None]
        if "cache_write_tokens" in mapping(response, "usage", "input_tokens_details"):
            counts.append("input_tokens_details.cache_write_tokens")
        yield from require(at, "usage", response, {f"usage.{count}": int for count in counts})


def _item(at: str, item: Json) -> Findings:
    yield from require(at, "shape", item, {"type": str, **_ITEM_FIELDS.get(string(item, "type"), {})})
    if item.get("phase") not in (None, "commentary", "final_answer", "partial_answer"):
        yield Finding(at, "shape", f"unknown phase {item['phase']!r}")


class _Items:
    """Follows each output item from added to done."""

    def __init__(self) -> None:
        self.added: dict[int | str, Json] = {}
        self.done: dict[int | str, Json] = {}
        self.ids: set[str] = set()
        self.parts: set[tuple[int | str, int]] = set()
        self.deltas: dict[int | str, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))

    def see(self, event: Frame) -> Findings:
        at, index, item = event.position, event.item, mapping(event.body, "item")
        yield from require(at, "shape", event.body, {"output_index": int})
        if event.type == "response.output_item.added":
            if isinstance(index, int) and index != len(self.added):
                yield Finding(at, "order", f"output_index must be {len(self.added)}")
            if string(item, "id") in self.ids:
                yield Finding(at, "stable-id", "two items have the same id")
            self.ids |= {string(item, "id")} - {""}
            self.added[index] = item
            yield from _item(at, item)
        elif index not in self.added or index in self.done:
            yield Finding(at, "order", f"{event.type} is for an item that is not open")
        else:
            if (item.get("id") or event.body.get("item_id")) not in (None, self.added[index].get("id")):
                yield Finding(at, "stable-id", "the item's id changed")
            yield from self._progress(event, index, item)

    def _progress(self, event: Frame, index: int | str, item: Json) -> Findings:
        at, part = event.position, (index, integer(event.body, "content_index"))
        if event.type == "response.content_part.added":
            self.parts.add(part)
        elif event.type in _TARGETS:
            yield from require(at, "shape", event.body, {"delta": str})
            if index != next(reversed(self.added)):
                yield Finding(at, "order", "a delta is not for the item opened last")
            if event.type == "response.output_text.delta" and part not in self.parts:
                yield Finding(at, "order", "a text delta comes before its content_part.added")
            self.deltas[index][_TARGETS[event.type]].append(string(event.body, "delta"))
        elif event.type == "response.output_item.done":
            self.done[index] = item
            yield from _item(at, item)
            for field, key in dict.fromkeys(_TARGETS.values()) if string(item, "type") in _ITEM_FIELDS else ():
                first, final = (
                    "".join(string(part, key) for part in objects(each, field)) if key else string(each, field)
                    for each in (self.added[index], item)
                )
                sent = "".join([first, *self.deltas[index][field, key]])
                same = sent.encode("utf-16", "surrogatepass") == final.encode("utf-16", "surrogatepass")
                if not same and (sent.strip(), final) != ("", "{}"):
                    yield Finding(at, "deltas", f"the deltas do not add up to the item's {field}")

    def end(self, event: Frame) -> Findings:
        if event.type != "response.completed":
            return
        for index in (index for index in self.added if index not in self.done):
            yield Finding(event.position, "unclosed", f"item {index} never got output_item.done")
        # OpenAI encrypts reasoning afresh for each event.
        final, done = (
            [{**item, "encrypted_content": None} for item in items]
            for items in (
                objects(event.body, "response", "output"),
                [self.done[index] for index in self.added if index in self.done],
            )
        )
        if final != done:
            yield Finding(event.position, "final-output", "response.output differs from the items that were sent")
