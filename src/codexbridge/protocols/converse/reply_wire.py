"""What we read of a reply or a stream. A block and a delta each have one key, which says what it is."""

from typing import Any

from ...support.codec import Json, Record


class _CamelCase(Record, rename="camel"):
    pass


class Usage(_CamelCase):
    input_tokens: int = 0  # without the two below
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class ToolUse(_CamelCase):
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    input: Any = None  # a value in a reply, and a piece of its JSON in a stream


class Reasoning(_CamelCase):
    text: str | None = None
    signature: str | None = None
    redacted_content: str | None = None
    reasoning_text: "Reasoning | None" = None  # where a reply has the first two


class CitedText(_CamelCase):
    content: "list[Content]" = []
    citations: list[Json] = []


class Content(_CamelCase):
    """A block, the start of one, or a delta."""

    text: str | None = None
    tool_use: ToolUse | None = None
    reasoning_content: Reasoning | None = None
    citations_content: CitedText | None = None
    citation: Json | None = None
    image: Any = None


class Event(_CamelCase):
    content_block_index: int | None = None
    start: Content | None = None
    delta: Content | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class Message(_CamelCase):
    content: list[Content] = []


class Output(_CamelCase):
    message: Message | None = None


class Reply(_CamelCase):
    output: Output | None = None
    stop_reason: str | None = None
    usage: Usage | None = None
