"""A Chat request that goes to a Chat provider: as it is, but for our envelopes and what the profile says."""

from ...request.context import Context
from ...request.envelope import Opener, is_envelope
from ...request.forwarded import Layout, fit_developer_role
from ...request.history import derived_id
from ...request.model import File, Image
from ...request.paths import merge, put, value_at
from ...support.codec import Json
from ..fields import objects_in, text_at
from ..openai import as_data_url
from .dialects import has_other_shapes
from .request_writer import NOTED, UNRECORDED_REASONING, restore_fields, spell_part


def _read_media(part: Json) -> Image | File | None:
    if part.get("type") == "image_url":
        return Image(text_at(part, "image_url.url") or text_at(part, "image_url") or "")
    if part.get("type") == "file":
        name = text_at(part, "file.filename")
        return File(as_data_url(text_at(part, "file.file_data"), name), name, text_at(part, "file.file_id"))
    return None


_LAYOUT = Layout(
    conversation="messages",
    effort="reasoning_effort",
    format_type="response_format.type",
    schema_key="parameters",
    read_media=_read_media,
)


def accepts(body: Json, context: Context) -> bool:
    return _LAYOUT.accepts(body, context) and not has_other_shapes(body)


def fit(body: Json, context: Context) -> bool:
    lacks_usage = context.streaming and not value_at(body, "stream_options.include_usage")
    if lacks_usage and "stream_options" not in context.profile.refused_fields:
        put(body, "stream_options.include_usage", True)  # without the counts, the turn could not be billed
    is_changed = _LAYOUT.fit(body, context)
    context.adds_usage = lacks_usage and bool(value_at(body, "stream_options.include_usage"))  # a profile may remove it
    messages = objects_in(body.get("messages"))
    for fit_messages in fit_developer_role, _fit_reasoning, _fit_call_ids, _fit_file_parts:
        is_changed |= fit_messages(messages, context)
    return _alternate(body, messages, context) or is_changed or context.adds_usage


def _fit_reasoning(messages: list[Json], context: Context) -> bool:
    profile, log = context.profile, context.log
    refused = [] if profile.reasoning_field else ["reasoning_content", "reasoning"]
    refused += [] if profile.replays_state else ["reasoning_details", "extra_content"]
    if not (refused or profile.requires_reasoning or profile.unsigned_call):
        return False
    is_changed = False
    for at, message in enumerate(messages):
        calls, path = objects_in(message.get("tool_calls")), f"messages[{at}]"
        for holder in message, *calls:
            for name in holder.keys() & refused:
                log.dropped("reasoning.text", path, f"{profile.name} does not take {name} back")
                del holder[name]
                is_changed = True
        if calls and profile.requires_reasoning and message.get("reasoning_content") is None:
            log.repaired("reasoning.stand_in", path, "the calls came without their reasoning")
            message["reasoning_content"], is_changed = message.get("reasoning") or UNRECORDED_REASONING, True
        if calls and profile.unsigned_call and not any("extra_content" in holder for holder in (message, *calls)):
            log.repaired("reasoning.stand_in", path, "the call has no signature")
            merge(calls[0], {"extra_content": profile.unsigned_call})
            is_changed = True
    return is_changed


def _fit_call_ids(messages: list[Json], context: Context) -> bool:
    if context.profile.call_id_pattern == ".+":
        return False
    places = [(call, "id") for message in messages for call in objects_in(message.get("tool_calls"))]
    places += [(message, "tool_call_id") for message in messages]
    is_changed = False
    for holder, key in places:
        if (given := text_at(holder, key)) and not context.profile.accepts_call_id(given):
            context.log.repaired("history.call_id", "messages", "an illegal id was replaced")
            holder[key], is_changed = derived_id(given), True
    return is_changed


def _fit_file_parts(messages: list[Json], context: Context) -> bool:
    if context.profile.file_part == "file":
        return False
    is_changed = False
    for part in [part for message in messages for part in objects_in(message.get("content"))]:
        if isinstance(file := _read_media(part), File) and file.url:
            context.log.repaired("content.respelled", "messages", f"a file went as {context.profile.file_part}")
            del part["file"]
            part.update(spell_part(file, context.profile))
            is_changed = True
    return is_changed


def _alternate(body: Json, messages: list[Json], context: Context) -> bool:
    if not context.profile.alternates:
        return False
    spaced = messages[:1]
    for message in messages[1:]:
        if spaced[-1].get("role") == "tool" and message.get("role") == "user":
            context.log.repaired("history.role", "messages", "the assistant was made to speak after a tool's result")
            spaced.append(dict(NOTED))
        spaced.append(message)
    if len(spaced) > len(messages):
        body["messages"] = spaced
    return len(spaced) > len(messages)


def unwrap(body: Json, opener: Opener) -> None:
    for at, message in enumerate(objects_in(body.get("messages"))):
        details = objects_in(message.get("reasoning_details"))
        ours = [detail["data"] for detail in details if is_envelope(detail.get("data"))]
        if not ours:
            continue
        del message["reasoning_details"]
        if others := [detail for detail in details if not is_envelope(detail.get("data"))]:
            message["reasoning_details"] = others
        for envelope in ours:
            restore_fields(message, opener.open(envelope, f"messages[{at}]") or {})
