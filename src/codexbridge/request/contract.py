"""Output contracts: a JSON format that the provider cannot enforce is asked for in words, and checked here."""

from msgspec.structs import replace

from ..codec import dumps_text, loads
from ..diagnostics import Diagnostics
from ..providers.profile import Profile
from ..stream.ending import Ending, TerminalHook
from .model import Message, OutputFormat, Request, Text, Turn
from .schemas import can_be_strict, has_open_object, with_closed_objects, without_bounds


def plan_format(request: Request, wanted: OutputFormat, profile: Profile, log: Diagnostics) -> TerminalHook | None:
    """Fit `request.format` to the profile. Returns the check that a strict format then needs."""
    path = request.option_paths.get("format", "format")
    formats = profile.formats if profile.formats_with_tools or not request.tools else ()
    to_anthropic = profile.protocol == "messages" != request.protocol
    if ("json_object" if wanted.schema is None else "json_schema") not in formats or (
        to_anthropic and has_open_object(wanted.schema)
    ):
        log.degraded("format.prompted", path, f"{profile.name} cannot enforce this format, so the prompt asks for it")
        is_object = (wanted.schema or {}).get("type", "object") == "object"  # json_object allows nothing else
        request.format = OutputFormat(None) if "json_object" in formats and is_object else None
        _add_instruction(request.history, _instruction(wanted))
    elif to_anthropic:
        request.format = replace(wanted, schema=with_closed_objects(loose := without_bounds(wanted.schema or {})))
        if loose == wanted.schema:
            return None
        log.degraded("format.prompted", path, f"{profile.name} cannot enforce bounds, so they are only described")
    elif can_be_strict(wanted.schema or {}, request.protocol, profile.protocol):
        return None
    else:
        log.degraded("format.prompted", path, f"{profile.name} cannot enforce this schema, so it is only a guide")
        request.format = replace(wanted, strict=False)
    if not wanted.strict or wanted.schema is None:
        return None

    from .validator import compile_schema  # jsonschema takes longer to import than all the rest

    first_fault = compile_schema(wanted.schema, path, log)

    def check(ending: Ending) -> Ending:
        if ending.reason != "stop" or ending.refused:
            return ending
        try:
            fault = first_fault(loads(ending.answer))
        except ValueError as error:
            fault = f"it is not JSON ({error})"
        if fault is None:
            return ending
        return ending.fail(f"The model's output breaks the requested schema: {fault}", code="invalid_output_format")

    return check


def _add_instruction(history: list[Message | Turn], text: str) -> None:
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
