"""Output contracts: a JSON format that the provider cannot enforce is asked for in words, and checked here."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ..profile import Profile
from ..support.codec import dumps_text
from .context import Context
from .model import Message, OutputFormat, Request, Text, Turn
from .rules import SchemaDialect


def enforced_formats(profile: Profile, *, has_tools: bool) -> tuple[str, ...]:
    return profile.formats if profile.formats_with_tools or not has_tools else ()


def plan_format(
    request: Request, wanted: OutputFormat, context: Context, client: SchemaDialect, upstream: SchemaDialect
) -> Callable[[Any], str | None] | None:
    """Fit `request.format` to the profile. Returns the check that a strict format then needs."""
    profile, path = context.profile, request.option_paths.get("format", "format")
    formats = enforced_formats(profile, has_tools=bool(request.tools))
    if ("json_object" if wanted.schema is None else "json_schema") not in formats:
        shortfall = _ask_in_words(request, wanted, formats, context)
    elif wanted.schema is None or client is upstream:
        return None
    elif upstream.fit_output is None:
        if upstream.can_be_strict(wanted.schema):
            return None
        request.format = replace(wanted, strict=False)
        shortfall = "this schema, so it is only a guide"
    elif fitted := upstream.fit_output(wanted.schema):
        request.format = replace(wanted, schema=fitted.schema)
        if not fitted.is_looser:
            return None
        shortfall = "bounds, so they are only described"
    else:
        shortfall = _ask_in_words(request, wanted, formats, context)
    context.log.degraded("format.prompted", path, f"{profile.name} cannot enforce {shortfall}")
    if not wanted.strict or wanted.schema is None:
        return None

    from .validator import compile_schema  # its library is slow to import, and most requests need none

    return compile_schema(wanted.schema, path, context.log)


def _ask_in_words(request: Request, wanted: OutputFormat, formats: tuple[str, ...], context: Context) -> str:
    """Returns what the provider cannot enforce, for the diagnostic."""
    is_object = (wanted.schema or {}).get("type", "object") == "object"  # json_object allows nothing else
    request.format = OutputFormat(None) if "json_object" in formats and is_object else None
    context.format = "prompted"
    add_instruction(request.history, _instruction(wanted))
    return "this format, so the prompt asks for it"


def add_instruction(history: list[Message | Turn], text: str) -> None:
    """In the opening system message it stays put from turn to turn, which keeps the prompt cache."""
    if type(first := history[0]) is Message and first.role == "system":
        first.parts.append(Text(text))
    else:
        history.insert(0, Message("system", [Text(text)]))


def _instruction(wanted: OutputFormat) -> str:
    demand = "Give your final answer as exactly one json value, with no Markdown fence and no other text."
    if wanted.schema is None:
        return f"{demand} It must be a JSON object."
    purpose = f" ({wanted.description})" if wanted.description else ""
    return f"{demand} It must match the JSON Schema {wanted.name}{purpose}:\n{dumps_text(wanted.schema)}"
