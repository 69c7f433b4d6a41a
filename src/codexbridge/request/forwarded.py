"""A request for a provider of the client's own protocol changes only where the profile says that it must."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from ..profile import EFFORT_LEVELS, PLAIN_VALUES, Profile
from ..support.codec import Json
from .context import Context
from .contract import enforced_formats
from .media import stand_in, takes_media
from .model import File, Image
from .options import SAMPLING, effort_fields, report_dropped
from .paths import leaves, merge, put, take, value_at
from .schemas import STRICT_TOOLS, fit_tool_schema, report_not_strict
from .window import LIMIT_NAMES, SMALLEST_BUDGET, budget_within, fit_token_limit

_CHOICE_MODES = {"none": "none", "required": "required", "any": "required"}


class Layout(Struct, frozen=True, kw_only=True):
    """Where a protocol keeps the things that a profile may change."""

    conversation: str
    effort: str
    format_type: str
    schema_key: str
    required_choice: Any = "required"
    text_type: str = "text"
    read_media: Callable[[Json], Image | File | None]

    def accepts(self, body: Json, context: Context) -> bool:
        """False where the provider lacks something that only translation can make up for."""
        profile = context.profile
        wanted = value_at(body, self.format_type)
        formats = enforced_formats(profile, has_tools=bool(body.get("tools")))
        lacks_format = wanted in ("json_object", "json_schema") and wanted not in formats
        if lacks_format or "system" not in profile.roles:
            return False
        for name in "stop", "stop_sequences":
            if (stops := body.get(name)) and profile.emulates_stop:
                is_too_many = isinstance(stops, list) and len(stops) > (profile.max_stops or len(stops))
                return not (is_too_many or name in profile.refused_fields)
        return True

    def fit(self, body: Json, context: Context) -> bool:
        """Change `body` in place, and tell whether anything changed."""
        profile = context.profile
        options = body | {self.conversation: None}  # the edits below replace what they change, so this stays as it was
        mode = _fit_choice(body, self, context) if body.get("tools") else None
        if (profile.rewrites_schemas or STRICT_TOOLS in profile.refused_fields) and isinstance(body.get("tools"), list):
            body["tools"] = [_fitted_tool(tool, self, context) for tool in body["tools"]]
        if context.target.operation == "generate":
            _fit_thinking(body, self, mode, context)
        fit_settings(body, context)
        media_changed = (profile.images != "all" or not profile.files) and _fit_media(body, self, context)
        return media_changed or options != body | {self.conversation: None}


def fit_settings(body: Json, context: Context) -> None:
    """The changes that are the same in every protocol. They replace the objects that they change."""
    profile = context.profile
    if context.target.operation == "generate":
        merge(body, profile.extra_body)
        if context.streaming and "streaming" in profile.extra_body_when:
            merge(body, profile.extra_body_when["streaming"])
    if profile.refused_fields:
        _fit_refused_fields(body, context)
    if (profile.max_output_tokens or profile.context_window) and context.target.operation == "generate":
        _fit_limit(body, context)


def objects_in(value: Any) -> list[Json]:
    """The objects in what should be a list of them. The rest of a forwarded request is for the upstream to judge."""
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []


def fit_developer_role(messages: list[Json], context: Context) -> bool:
    if "developer" in context.profile.roles:
        return False
    is_changed, role = False, "system"
    for message in messages:
        if message.get("role") == "developer":
            context.log.repaired("history.role", "role", f"{context.profile.name} has no developer role")
            message["role"], is_changed = role, True
        role = context.profile.role_of_notices
    return is_changed


def _fit_refused_fields(body: Json, context: Context) -> None:
    profile = context.profile
    options = {name: option for option, name in PLAIN_VALUES[profile.protocol].get("fields", {}).items()}
    for path in profile.refused_fields:
        if (value := value_at(body, path)) is None or (path in SAMPLING and value == 1):
            continue  # a model whose sampling is fixed still takes the fixed value
        take(body, path)
        if new_path := profile.wire_name("max_tokens" if path in LIMIT_NAMES else options.get(path, path)):
            context.log.repaired("option.renamed", path, f"{profile.name} calls it {new_path}")
            put(body, new_path, value_at(body, new_path) or value)
        else:
            report_dropped(path, profile, context.log)


def _fit_limit(body: Json, context: Context) -> None:
    """Claude refuses a thinking budget that is not below the limit, so that is lowered in proportion."""
    limit, budget = body.get("max_tokens"), value_at(body, "thinking.budget_tokens")
    if fit_token_limit(body, context.profile, context.log) and type(budget) is type(limit) is int:
        if body["max_tokens"] <= SMALLEST_BUDGET:
            del body["thinking"]
        elif budget >= body["max_tokens"]:
            put(body, "thinking.budget_tokens", budget_within(body["max_tokens"]))


def _fit_choice(body: Json, layout: Layout, context: Context) -> str | None:
    """Returns the mode of the choice that goes up, or None where the model is free to choose."""
    profile, choice = context.profile, body.get("tool_choice")
    if not isinstance(choice, dict):
        choice = {"type": choice}
    name = _definition(choice).get("name")
    mode = "named" if name else _CHOICE_MODES.get(str(choice.get("type")))
    if mode is None or mode in profile.tool_choices:
        return mode
    del body["tool_choice"]
    if mode == "none":
        context.log.repaired("tool.choice", "tool_choice", f"{profile.name} lacks 'none', so the tools were left out")
        del body["tools"]
        body.pop("parallel_tool_calls", None)
        return None
    if mode == "named":
        body["tools"] = [tool for tool in objects_in(body["tools"]) if _definition(tool).get("name") == name]
    if "required" not in profile.tool_choices:
        context.log.degraded("tool.choice", "tool_choice", f"{profile.name} cannot be made to call a tool")
        return None
    context.log.repaired("tool.choice", "tool_choice", "only the named tool was offered")
    body["tool_choice"] = layout.required_choice
    return "required"


def _definition(tool: Json) -> Json:
    """Chat wraps a tool's name and schema in `function`."""
    return tool["function"] if isinstance(tool.get("function"), dict) else tool


def _fitted_tool(tool: Any, layout: Layout, context: Context) -> Any:
    if not isinstance(tool, dict):
        return tool
    profile, log = context.profile, context.log
    definition = dict(_definition(tool))
    name = str(definition.get("name"))
    if isinstance(schema := definition.get(layout.schema_key), dict):
        definition[layout.schema_key] = fit_tool_schema(schema, name, profile, log)
    if STRICT_TOOLS in profile.refused_fields and definition.pop("strict", None):
        report_not_strict(name, profile, log)
    return definition if _definition(tool) is tool else tool | {"function": definition}


def _fit_thinking(body: Json, layout: Layout, mode: str | None, context: Context) -> None:
    profile, log = context.profile, context.log
    effort = value_at(body, layout.effort)
    if effort in EFFORT_LEVELS and _spells_otherwise(profile, layout.effort, effort):
        take(body, layout.effort)
        for path, value in leaves(effort_fields(effort, layout.effort, profile, log)):
            if value_at(body, path) is None:
                put(body, path, value)
    bars_thinking = (bool(body.get("tools")) and not profile.thinks_with_tools) or (
        mode in ("required", "named") and not profile.forces_while_thinking
    )
    if (profile.samples_while_thinking and not bars_thinking) or not _thinks(body, effort, profile):
        return
    if bars_thinking and "none" in profile.efforts:
        log.degraded(
            "reasoning.off", "tools", f"{profile.name} cannot take these tools, or this choice, while thinking"
        )
        take(body, layout.effort)
        body.pop("thinking", None)
        merge(body, profile.efforts["none"])
    elif not profile.samples_while_thinking:
        for name in SAMPLING:
            if body.get(name) not in (None, 1):
                report_dropped(name, profile, log)
                del body[name]


def _spells_otherwise(profile: Profile, path: str, effort: str) -> bool:
    """Whether the profile takes no effort at all, or uses the client's field but never with this value."""
    values = [value_at(fields, path) for fields in profile.efforts.values()]
    return not values or (any(values) and effort not in values)


def _thinks(body: Json, effort: Any, profile: Profile) -> bool:
    off = list(leaves(profile.efforts.get("none", {})))
    if off and all(value_at(body, path) == value for path, value in off):
        return False
    # Where the profile spells efforts in another field, such as a budget, the client's level tells us nothing.
    is_a_level = effort != "none" and any(
        effort in dict(leaves(fields)).values() for fields in profile.efforts.values()
    )
    return profile.thinks_by_default or is_a_level


def _fit_media(body: Json, layout: Layout, context: Context) -> bool:
    is_changed = False
    for at, message in enumerate(objects_in(body.get(layout.conversation))):
        for part in _parts_in(message):
            media = layout.read_media(part)
            if media is not None and not takes_media(media, context.profile):
                text = stand_in(media, f"{layout.conversation}[{at}]", context).text
                cache_mark = {key: part[key] for key in part.keys() & {"cache_control"}}
                part.clear()
                part.update(cache_mark, type=layout.text_type, text=text)
                is_changed = True
    return is_changed


def _parts_in(holder: Json) -> Iterator[Json]:
    for part in objects_in(holder.get("content") or holder.get("output")):
        yield part
        yield from _parts_in(part)
