"""Writes the request for a Chat provider."""

from ...diagnostics import Diagnostics
from ...profile import Profile
from ...request.envelope import REASONING_FIELD, THINK_CLOSE, THINK_OPEN
from ...request.model import (
    Call,
    File,
    Image,
    Message,
    Native,
    Part,
    Reasoning,
    Request,
    Text,
    Tool,
    Turn,
    text_of,
)
from ...request.options import write_options
from ...request.paths import merge
from ...support.codec import Json, Record
from ..fields import objects_in, without_none
from ..openai import schema_fields
from .search import add_search
from .state import CALL_EXTRAS

NOTED = {"role": "assistant", "content": "Noted."}
UNRECORDED_REASONING = "(not recorded)"
_OUR_FIELDS = ("role", "content", "tool_calls", REASONING_FIELD, CALL_EXTRAS)
_SPELLINGS = ("reasoning_content", "reasoning", "content", THINK_OPEN)


def write_request(request: Request, profile: Profile, log: Diagnostics) -> Json:
    body: Json = {"model": request.model, "messages": _MessageWriter(request, profile, log).write()}
    if request.streaming:
        body["stream"] = True
        body["stream_options"] = {"include_usage": True}
    tools = [_function(tool) for tool in request.tools]
    if request.hosted_tools:
        tools += [tool.value for tool in request.hosted_tools]
    if request.web_search is not None:
        add_search(request.web_search, body, tools, request, profile, log)
    if tools:
        body["tools"] = tools
        if choice := request.tool_choice:
            body["tool_choice"] = (
                {"type": "function", "function": {"name": choice.tools[0].name}} if choice.tools else choice.mode
            )
    else:
        request.options.pop("parallel_tool_calls", None)
    if (wanted := request.format) and wanted.schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": schema_fields(wanted)}
    elif wanted:
        body["response_format"] = {"type": "json_object"}
    if profile.needs_cache_marks and body["messages"]:
        _add_cache_marks(body["messages"])
    write_options(body, request, profile, log)
    if "metadata" in body and "store" in profile.fields and not body.get("store"):
        log.dropped("option.unsupported", "metadata", f"{profile.name} takes it only with store")
        del body["metadata"]
    return body


def _function(tool: Tool) -> Json:
    function: Json = {"name": tool.name, "parameters": tool.parameters}
    if tool.description:
        function["description"] = tool.description
    if tool.strict:
        function["strict"] = True
    return _marked({"type": "function", "function": function}, tool.cache)


def _marked(value: Json, cache: Json | None) -> Json:
    return value | {"cache_control": cache} if cache else value


def _add_cache_marks(messages: list[Json]) -> None:
    """Mark the instructions, and the two latest prompts: this turn writes its entry where the next turn looks."""
    contents = [part for message in messages for part in objects_in(message["content"])]
    if any("cache_control" in part for part in contents):
        return
    prompts = [message for message in messages if message["role"] in ("user", "tool") and message["content"]]
    for message in (messages[:1] if messages[0]["role"] == "system" else []) + prompts[-2:]:
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        message["content"][-1]["cache_control"] = {"type": "ephemeral"}


def _rejoined(parts: list[Part]) -> list[Part]:
    """One `content` reaches the client in pieces where reasoning or a call interrupts it, even in mid-sentence."""
    texts = [part.text for part in parts if type(part) is Text and not part.cache]
    if len(texts) < len(parts):
        return parts
    pieces = texts[:1]
    for text in texts[1:]:
        has_space = pieces[-1][-1].isspace() or text[0].isspace()
        pieces.append(text if has_space else f"\n\n{text}")
    return [Text("".join(pieces))]


class _MessageWriter(Record):
    _request: Request
    _profile: Profile
    _log: Diagnostics
    _messages: list[Json] = []

    def write(self) -> list[Json]:
        for entry in self._request.history:
            if isinstance(entry, Turn):
                self._add_turn(entry)
            elif entry.role == "user" or (self._messages and self._profile.role_of_notices == "user"):
                self._add_user(entry.parts)
            else:
                self._add_instructions(entry.parts)
        return self._messages

    def _add_instructions(self, parts: list[Part]) -> None:
        role = self._profile.role_of_notices if self._messages else "system"
        if texts := [part for part in parts if type(part) is Text]:
            self._messages.append({"role": role, "content": self._content([*texts])})
        if media := [part for part in parts if type(part) is not Text]:
            self._add_user([*media])

    def _add_user(self, parts: list[Part]) -> None:
        if self._profile.alternates and self._messages and self._messages[-1]["role"] == "tool":
            self._messages.append(dict(NOTED))
        self._messages.append({"role": "user", "content": self._content(parts)})

    def _add_turn(self, turn: Turn) -> None:
        parts: list[Part] = []
        thoughts: list[Reasoning] = []
        for item in turn.items:
            if type(item) is Message:
                parts += item.parts
            elif type(item) is Reasoning:
                thoughts.append(item)
        if not (parts or turn.calls):
            if thoughts:
                self._log.dropped(
                    "reasoning.alone", self._request.path(thoughts[0].at), "no words or calls came with it"
                )
            return
        if len(parts) > 1:
            parts = _rejoined(parts)
        message: Json = {"role": "assistant", "content": self._content(parts) if parts else ""}
        self._messages.append(message)
        if turn.calls:
            self._add_calls(message, turn.calls)
        if thoughts or self._profile.requires_reasoning:
            self._restore_reasoning(message, thoughts)
        needs_signature = self._profile.unsigned_call and turn.calls
        if needs_signature and not any("extra_content" in call for call in message["tool_calls"]):
            self._log.repaired("reasoning.stand_in", self._request.path(turn.calls[0].at), "the call has no signature")
            merge(message["tool_calls"][0], {"extra_content": self._profile.unsigned_call})

    def _add_calls(self, message: Json, calls: list[Call]) -> None:
        """Put the calls on `message`, and their results after it."""
        message["tool_calls"] = spelled = []
        media: list[Part] = []
        for call in calls:
            function = {"name": call.name, "arguments": call.arguments}
            spelled.append({"id": call.id, "type": "function", "function": function})
            assert call.result is not None
            parts = call.result.parts
            if len(parts) == 1 and type(part := parts[0]) is Text:
                text = part.text
            else:
                text = text_of(parts)
                if found := [part for part in parts if type(part) is not Text]:  # a tool message holds only text
                    text = text or "The output is attached to the next user message."
                    media += [Text(f"Attached output of {call.name} ({call.id}):"), *found]
            content: str | list[Json] = f"Error: {text}" if call.result.is_error else text
            cache = call.result.cache or call.cache or (parts[-1].cache if parts else None)
            if cache:
                content = [{"type": "text", "text": content, "cache_control": cache}]
            self._messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
        if media:
            self._add_user(media)

    def _restore_reasoning(self, message: Json, thoughts: list[Reasoning]) -> None:
        field: str | None = self._profile.reasoning_field
        for state in filter(None, [thought.state for thought in thoughts]):
            received_in = state.get(REASONING_FIELD)
            if received_in == THINK_OPEN or (field == "as_received" and received_in in _SPELLINGS):
                field = received_in
            restore_fields(message, state)
        text = "".join([thought.text for thought in thoughts])
        if field is None:
            message.pop("reasoning_content", None)
            if text:
                self._log.dropped(
                    "reasoning.text", self._request.path(thoughts[0].at), f"{self._profile.name} takes none back"
                )
        elif field in (THINK_OPEN, "content"):
            if text:
                message["content"] = _after_reasoning(text, message["content"], in_tags=field == THINK_OPEN)
        elif text or self._profile.requires_reasoning:
            # Moonshot takes an empty one for missing, unless the model itself left it empty.
            placeholder = message.pop("reasoning_content", UNRECORDED_REASONING if "tool_calls" in message else "")
            message["reasoning_content" if field == "as_received" else field] = text or placeholder

    def _content(self, parts: list[Part]) -> str | list[Json]:
        if len(parts) == 1 and type(part := parts[0]) is Text and part.cache is None:
            return part.text
        if all(type(part) is Text and not part.cache for part in parts):  # many providers take only a string
            return text_of(parts)
        return [_marked(spell_part(part, self._profile), part.cache) for part in parts]


def _after_reasoning(reasoning: str, content: str | list[Json], *, in_tags: bool) -> str | list[Json]:
    """The content with the reasoning at its head, in tags or as Mistral's thinking part."""
    if isinstance(content, str):
        if in_tags:
            tagged = f"{THINK_OPEN}{reasoning}{THINK_CLOSE}"
            return f"{tagged}\n\n{content}" if content else tagged
        content = [{"type": "text", "text": content}] if content else []
    return [{"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}, *content]


def restore_fields(message: Json, state: Json) -> None:
    """Put what a provider gave us with a message back on that message."""
    for name, value in state.items():
        if isinstance(value, list) and isinstance(message.get(name), list) and name not in _OUR_FIELDS:
            message[name] += value
        elif name not in _OUR_FIELDS:
            message[name] = value
    if isinstance(extras := state.get(CALL_EXTRAS), dict):
        for number, call in enumerate(objects_in(message.get("tool_calls"))):
            if str(number) in extras:
                call["extra_content"] = extras[str(number)]


def spell_part(part: Part, profile: Profile) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            detail = "high" if part.detail == "original" else part.detail
            return {"type": "image_url", "image_url": without_none(url=part.url, detail=detail)}
        case File() if profile.file_part == "image_url":
            return {"type": "image_url", "image_url": {"url": part.url}}
        case File() if profile.file_part == "document_url":
            return without_none(type="document_url", document_url=part.url, document_name=part.name)
        case File():
            name = part.name or ("document.pdf" if part.url else None)
            return {"type": "file", "file": without_none(filename=name, file_data=part.url, file_id=part.file_id)}
        case Native():
            return part.value
