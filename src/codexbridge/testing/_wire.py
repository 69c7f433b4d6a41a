"""Lenient SSE and JSON reading. It shares no code with the core, so that it cannot share the core's faults."""

import json
import re
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
DONE = "[DONE]"
LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Frame:
    """An SSE event that has data. `body` is the data as a JSON object, or empty if it is not one."""

    position: str
    name: str
    data: str
    body: Json

    @property
    def type(self) -> str:
        return string(self.body, "type")

    @property
    def item(self) -> int | str:
        """Which Responses item the event is about: its index, or its id from llama-server, which sends no index."""
        index = self.body.get("output_index")
        return index if isinstance(index, int) else string(self.body, "item_id") or string(self.body, "item", "id")


def decode(capture: bytes) -> str:
    return capture.decode("utf-8-sig", "replace")


def is_whole(capture: bytes) -> bool:
    """Whether a capture is a JSON body rather than a stream."""
    return decode(capture).lstrip().startswith("{")


def frames(capture: bytes) -> list[Frame]:
    found: list[Frame] = []
    name, lines, first = "", list[str](), 0
    for number, line in enumerate([*LINE_END.split(decode(capture)), ""], 1):
        key, _, value = line.partition(":")
        if key == "event":
            name = value.removeprefix(" ")
        elif key == "data":
            first = first if lines else number
            lines.append(value.removeprefix(" "))
        elif not line:
            if data := "\n".join(lines).strip():
                found.append(Frame(f"event {len(found) + 1} (line {first})", name, data, mapping(parse(data))))
            name, lines = "", []
    return found


def parse(text: str) -> Any:
    """The JSON value, or None if there is none."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def is_object(text: str) -> bool:
    return isinstance(parse(text), dict)


def get(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: Any, *path: str) -> str:
    return found if isinstance(found := get(value, *path), str) else ""


def integer(value: Any, *path: str) -> int:
    return found if isinstance(found := get(value, *path), int) else 0


def mapping(value: Any, *path: str) -> Json:
    return found if isinstance(found := get(value, *path), dict) else {}


def objects(value: Any, *path: str) -> list[Json]:
    return [mapping(each) for each in found] if isinstance(found := get(value, *path), list) else []


def content(message: Any) -> list[Json]:
    """A message's content as parts, whether it was written as parts or as a string."""
    return [{"type": "text", "text": text}] if (text := string(message, "content")) else objects(message, "content")
