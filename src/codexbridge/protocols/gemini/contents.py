"""Reads the conversation in a Gemini client's request."""

from collections import OrderedDict, defaultdict

from ...diagnostics import Diagnostics
from ...errors import RequestError
from ...request.envelope import ID_MARK
from ...request.model import Call, File, Image, Item, Message, Part, Reasoning, Result, Text
from ...support.codec import Json, dumps_text
from ...support.validation import checked
from . import wire
from .media import read_part
from .signatures import PLACEHOLDER, Carried, is_ours, unpack

_ROLES = {"user": "user", "model": "assistant", "function": "user", "tool": "user", "system": "system"}
_PLACEHOLDERS = (PLACEHOLDER, "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=")  # as it is, and in base64
_USUAL_KEYS = {"functionCall", "functionResponse", "thoughtSignature"}  # nothing in these needs respelling
_RESULT_KEYS = ("output", "result", "content", "error")


class ContentsReader:
    """Fills `items`. The SDK keeps each chunk of a stream as a turn of its own, so the model's turns are joined."""

    def __init__(self, items: list[Item], log: Diagnostics) -> None:
        self._items = items
        self._log = log
        self._role = ""
        self._at = 0
        self._said: list[str] = []  # the model's text and thoughts, since its last part of another kind
        self._thought: list[str] = []
        self._waiting: defaultdict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)  # unanswered ids, by name
        self._call_ids: set[str] = set()

    def read(self, contents: list[wire.Content]) -> None:
        for at, content in enumerate(contents):
            role = _ROLES.get((content.role or "user").lower())
            if role is None:
                raise RequestError("it must be user or model.", path=f"contents[{at}].role")
            if role != self._role:
                self._add_words()
                self._role = role
                if role == "assistant":
                    self._waiting.clear()
            self._at = at
            for position, raw in enumerate(wire.as_list(content.parts)):
                if len(raw) == 1 and type(text := raw.get("text")) is str:
                    self._add_text(text)
                else:
                    self._read_part(raw if raw.keys() <= _USUAL_KEYS else wire.respelled(raw), position)
        self._add_words()

    def _read_part(self, raw: Json, position: int) -> None:
        at = self._at
        path = f"contents[{at}].parts[{position}]"
        part = checked(raw, wire.Part, path)
        if part.function_response is not None:
            self._add_words()
            self._add_result(part.function_response, path)
        elif (call := part.function_call) is not None:
            self._add_words(part.thought_signature)
            call_id = call.id or f"call_{ID_MARK}_{at}_{position}"
            self._waiting[call.name][call_id] = None
            self._call_ids.add(call_id)
            self._items.append(Call(call_id, call.name, dumps_text(call.args or {}), at))
        elif part.text is None and raw.keys() - {"thought", "thoughtSignature"}:
            self._add_words()
            self._add_part(media := read_part(raw, path))
            if "mediaResolution" in raw and type(media) in (Image, File):
                self._log.dropped("option.unsupported", f"{path}.mediaResolution", "it is not translated")
        elif self._role != "assistant":
            self._add_text(part.text or "")
        else:
            (self._thought if part.thought else self._said).append(part.text or "")
            if is_ours(part.thought_signature):
                self._add_words(part.thought_signature)
            elif part.thought_signature:
                self._log.dropped("reasoning.state", path, "its signature was not issued through this bridge")

    def _add_text(self, text: str) -> None:
        if self._role == "assistant":
            self._said.append(text)
        else:
            self._add_part(Text(text))

    def _add_part(self, part: Part) -> None:
        last = self._items[-1] if self._items else None
        if type(last) is Message and last.at == self._at and last.role == self._role:
            last.parts.append(part)
        else:
            self._items.append(Message(self._role, [part], self._at))

    def _add_words(self, signature: str | None = None) -> None:
        """Add the model's text, with the reasoning that `signature` carries back where it stood."""
        if not (self._said or self._thought or signature):
            return
        add, at = self._items.append, self._at
        text, thought = "".join(self._said), "".join(self._thought)
        self._said, self._thought = [], []
        carried = unpack(signature) if signature and is_ours(signature) else None
        if carried is None:
            carried = [Carried("", thought, 0)] if thought else []
            if signature and signature not in _PLACEHOLDERS:
                carried.append(Carried(signature, "", len(text)))
        done = 0
        for reasoning in carried:
            if done < (until := min(reasoning.after_text, len(text))):
                add(Message("assistant", [Text(text[done:until])], at))
                done = until
            add(Reasoning(reasoning.text, reasoning.envelope or None, at))
        if done < len(text):
            add(Message("assistant", [Text(text[done:])], at))

    def _add_result(self, result: wire.FunctionResponse, path: str) -> None:
        """A result whose id names no call answers the first waiting call of its name."""
        name, call_id, response = result.name or "", result.id or "", result.response or {}
        waiting = self._waiting[name]
        if call_id not in self._call_ids:
            call_id = next(iter(waiting), call_id or name)
        waiting.pop(call_id, None)
        key, value = next(iter(response.items()), ("output", ""))
        is_wrapper = len(response) <= 1 and key in _RESULT_KEYS
        parts: list[Part] = [Text(value if is_wrapper and type(value) is str else dumps_text(response))]
        for at, raw in enumerate(result.parts or ()):
            parts.append(read_part(wire.respelled(raw), f"{path}.functionResponse.parts[{at}]"))
        self._items.append(Result(call_id, parts, self._at, is_wrapper and key == "error" and bool(value)))
