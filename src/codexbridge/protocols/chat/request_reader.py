"""Reads a Chat client's request."""

from ...diagnostics import Diagnostics
from ...errors import RequestError
from ...limits import Limits
from ...request.context import Target
from ...request.envelope import is_envelope
from ...request.model import (
    Call,
    File,
    Image,
    Item,
    Message,
    Native,
    Part,
    Reasoning,
    Request,
    Result,
    Text,
    Tool,
    ToolChoice,
    ToolRef,
    WebSearch,
)
from ...request.options import effort_for
from ...support.codec import Json, dumps_text
from ..fields import known_fields, missing, other_fields, read_fields, report_unknown_fields
from ..openai import EPHEMERAL, as_data_url, read_choice_mode, read_format
from . import wire
from .dialects import has_other_shapes, in_chat_shapes
from .state import CALL_EXTRAS

_REQUEST_FIELDS = known_fields(wire.Request)
_MESSAGE_FIELDS = known_fields(wire.Message, "annotations")
_ROLES = {"system": "system", "developer": "system", "user": "user"}
_PATHS = {"effort": "reasoning_effort", "format": "response_format"}


def read_request(body: Json, target: Target, limits: Limits, log: Diagnostics) -> Request:
    if has_other_shapes(body):
        body = in_chat_shapes(body)
    given = read_fields(body, wire.Request)
    if given.n is not None and given.n != 1:
        raise RequestError("only one choice can be translated.", code="unsupported_parameter", path="n")
    request = Request("chat", given.model, bool(given.stream), body=body, option_paths=_PATHS)
    report_unknown_fields(body["messages"], _MESSAGE_FIELDS, "messages", log)
    for at, message in enumerate(given.messages):
        _read_message(message, at, request, log)
    if given.tools:
        _read_tools(given.tools, request)
    if given.functions:
        request.tools += [_tool(definition, wire.Tool()) for definition in given.functions]
    if choice := given.tool_choice or given.function_call:
        request.tool_choice = _choice(choice)
    if (search := given.web_search_options) is not None:
        location = search.user_location and search.user_location.approximate
        request.web_search = WebSearch(location=location or None, context_size=search.search_context_size)
    if wanted := given.response_format:
        request.format = read_format(wanted.type, wanted.json_schema or wire.Schema(), "response_format")
    request.effort = given.reasoning_effort or _effort(given.reasoning) or _effort(given.thinking)
    request.options = other_fields(body, _REQUEST_FIELDS)
    limit = given.max_tokens if given.max_completion_tokens is None else given.max_completion_tokens
    if limit is not None:
        request.options["max_tokens"] = limit
    if given.stop:
        request.options["stop"] = [given.stop] if isinstance(given.stop, str) else given.stop
    return request


def _read_tools(tools: list[wire.Tool], request: Request) -> None:
    for at, tool in enumerate(tools):
        if definition := tool.function or tool.custom:
            request.tools.append(_tool(definition, tool))
        elif tool.type in ("function", "custom"):
            raise missing(f"tools[{at}]", tool.type)
        else:
            request.hosted_tools.append(Native(request.body["tools"][at]))


def _read_message(message: wire.Message, at: int, request: Request, log: Diagnostics) -> None:
    content, role = message.content, message.role
    if type(content) is str:
        parts: list[Part] = [Text(content)]
    else:
        raw = request.body["messages"][at].get("content")
        parts = [
            _part(part, raw[n], f"messages[{at}].content[{n}]")
            for n, part in enumerate(content or ())
            if type(part) is wire.Part and not part.thinking
        ]
    if message.cache_control and parts:
        parts[-1].cache = message.cache_control
    if role == "tool":
        request.items.append(Result(message.tool_call_id or "", parts, at))
    elif role == "assistant":
        request.items += _turn(message, request.body["messages"][at], parts, at)
    elif role == "function":
        request.items.append(Result(message.name or "", parts, at))
    elif role in _ROLES:
        request.items.append(Message(_ROLES[role], parts, at))
    else:
        raise RequestError(f"the role {role!r} is unknown.", path=f"messages[{at}].role")
    if message.name and role not in ("tool", "function"):
        log.dropped("field.unsupported", "messages[].name", "the field has no counterpart")


def _part(part: wire.Part, raw: Json, path: str) -> Part:
    cache = part.cache_control or (part.prompt_cache_breakpoint and EPHEMERAL)
    if part.type in ("text", "refusal", "thinking"):
        return Text(part.text or part.refusal or "", cache)
    if part.type == "image_url":
        if part.image_url is None:
            raise missing(path, "image_url")
        image = wire.ImageUrl(part.image_url) if isinstance(part.image_url, str) else part.image_url
        return Image(image.url, image.detail, cache)
    if part.file is not None:
        return File(as_data_url(part.file.file_data, part.file.filename), part.file.filename, part.file.file_id, cache)
    return File(part.document_url, cache=cache) if part.document_url else Native(raw)


def _turn(message: wire.Message, raw: Json, parts: list[Part], at: int) -> list[Item]:
    if message.refusal:
        parts.append(Text(message.refusal))
    calls: list[Item] = [_call(call, at, n) for n, call in enumerate(message.tool_calls or ())]
    if message.function_call and message.function_call.name:
        calls.append(_call(wire.ToolCall(id=message.function_call.name, function=message.function_call), at, 0))
    thought = message.reasoning_content or message.reasoning
    if type(message.content) is list:
        thought = thought or "".join(map(wire.thinking_in, message.content))
    details = message.reasoning_details or ()
    if details and not thought:
        thought = "".join([detail.text or detail.summary or "" for detail in details])
    ours = [detail for detail in details if is_envelope(detail.data)] if details else []
    items: list[Item] = [Reasoning(thought, None, at)] if thought and not ours else []
    if (details or calls) and (state := _vendor_state(message, raw)):
        # A seal that is no envelope keeps this state from every provider but a Chat one.
        items.append(Reasoning("", "foreign", at, state))
    if not ours:
        return [*items, Message("assistant", parts, at), *calls]
    return [*items, *_with_state_in_place(ours, thought or "", parts, calls, at)]


def _with_state_in_place(
    envelopes: list[wire.Detail], thought: str, parts: list[Part], calls: list[Item], at: int
) -> list[Item]:
    """Put each envelope back where it stood in the turn. Anthropic refuses a turn whose thinking has moved."""
    text = parts[0].text if len(parts) == 1 and type(parts[0]) is Text else ""
    items: list[Item] = []
    text_done = calls_done = 0
    for envelope in envelopes:
        text_end, calls_end = max(text_done, envelope.after_text), max(calls_done, envelope.after_calls)
        items.append(Message("assistant", [Text(text[text_done:text_end])], at))
        items += calls[calls_done:calls_end]
        items.append(Reasoning(thought, envelope.data, at))
        text_done, calls_done, thought = text_end, calls_end, ""
    rest: list[Part] = [Text(text[text_done:], parts[0].cache)] if text else parts
    return [*items, Message("assistant", rest, at), *calls[calls_done:]]


def _vendor_state(message: wire.Message, raw: Json) -> Json:
    """What a Chat provider gave this client directly. Only a Chat provider can have it back."""
    state: Json = {}
    for number, call in enumerate(message.tool_calls or ()):
        if call.extra_content:
            state.setdefault(CALL_EXTRAS, {})[str(number)] = call.extra_content
    details = raw.get("reasoning_details") or ()
    if theirs := [detail for detail in details if not is_envelope(detail.get("data"))]:
        state["reasoning_details"] = theirs
    return state


def _call(call: wire.ToolCall, at: int, position: int) -> Call:
    if call.function is not None and call.function.name:
        given = call.function.arguments
        return Call(call.id or "", call.function.name, given if type(given) is str else dumps_text(given or {}), at)
    if call.custom is not None and call.custom.name:
        return Call(call.id or "", call.custom.name, dumps_text({"input": call.custom.input or ""}), at, kind="custom")
    raise missing(f"messages[{at}].tool_calls[{position}]", "function.name")


def _tool(definition: wire.Definition, tool: wire.Tool) -> Tool:
    if definition is tool.custom:
        grammar = (definition.format or {}).get("grammar")
        return Tool(
            definition.name,
            definition.description,
            kind="custom",
            grammar=grammar if isinstance(grammar, dict) else None,
        )
    return Tool(
        definition.name, definition.description, definition.parameters, definition.strict, cache=tool.cache_control
    )


def _choice(choice: str | wire.NamedChoice) -> ToolChoice:
    if isinstance(choice, str):
        return ToolChoice(read_choice_mode(choice))
    if allowed := choice.allowed_tools:
        return ToolChoice(read_choice_mode(allowed.mode), [_reference(tool) for tool in allowed.tools])
    return ToolChoice("named", [ToolRef(choice.name) if choice.name else _reference(choice)])


def _reference(tool: wire.Tool) -> ToolRef:
    definition = tool.function or tool.custom
    return ToolRef(definition.name) if definition else ToolRef(tool.type, tool.type)


def _effort(switch: wire.Switch | None) -> str | None:
    if switch is None:
        return None
    if switch.enabled is False or switch.type == "disabled":
        return "none"
    return switch.effort or effort_for(switch.budget_tokens or switch.max_tokens)
