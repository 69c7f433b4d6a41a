"""The neutral request: what every protocol's reader makes and every protocol's writer takes."""

from typing import Any, Literal, TypeAlias

from ..support.codec import Json, Record

ToolKind = Literal["function", "custom", "shell", "local_shell", "apply_patch", "tool_search"]


class Text(Record):
    text: str
    cache: Json | None = None  # Anthropic's cache_control


class Image(Record):
    url: str  # remote, or a data URL
    detail: str | None = None
    cache: Json | None = None


class File(Record):
    url: str | None  # remote, or a data URL; None for a file that OpenAI holds
    name: str | None = None
    file_id: str | None = None
    cache: Json | None = None


class Native(Record):
    """An item, part or tool that only the client's own protocol can spell."""

    value: Json
    at: int = 0
    cache: Json | None = None


Part: TypeAlias = Text | Image | File | Native


class Message(Record):
    role: str  # system, user or assistant
    parts: list[Part]
    at: int = 0  # here and below: the position in the client's list, for diagnostics
    phase: str | None = None


class Reasoning(Record):
    text: str
    sealed: str | None = None  # the envelope that the client sent back
    at: int = 0
    state: Json | None = None  # its content, once it is known to be this upstream's


class Call(Record):
    id: str
    name: str
    arguments: str  # JSON, in the form in which the tool goes up as a function
    at: int = 0
    namespace: str | None = None
    kind: ToolKind = "function"
    cache: Json | None = None
    input: Json | None = None  # these two are set by history repair: the parsed arguments, and the result
    result: "Result | None" = None


class Result(Record):
    call_id: str
    parts: list[Part]
    at: int = 0
    is_error: bool = False
    cache: Json | None = None


Item: TypeAlias = Message | Reasoning | Call | Result | Native


class Turn(Record):
    """All that the model said in one reply, in order. Each call holds its result."""

    items: list[Message | Reasoning | Call | Native]
    calls: list[Call]


class Tool(Record):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    kind: ToolKind = "function"
    namespace: str | None = None
    grammar: Json | None = None  # syntax and definition of a custom tool's input
    cache: Json | None = None


class WebSearch(Record):
    live: bool = True
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    location: Json | None = None  # city, region, country, timezone
    context_size: str | None = None
    max_uses: int | None = None


class ToolRef(Record):
    name: str
    kind: str = "function"  # a ToolKind, or a hosted tool's type
    namespace: str | None = None


class ToolChoice(Record):
    mode: Literal["auto", "none", "required", "named"]
    tools: list[ToolRef] | None = None  # the one that is named, or the only ones allowed


class OutputFormat(Record):
    schema: Json | None  # None asks for any JSON object
    name: str = "output"
    description: str | None = None
    strict: bool = False


class Request(Record):
    protocol: str
    model: str
    streaming: bool = False
    items: list[Item] = []
    items_path: str = "messages"
    history: list[Message | Turn] = []  # `items` after repair, which is what writers read
    tools: list[Tool] = []
    hosted_tools: list[Native] = []
    web_search: WebSearch | None = None
    tool_choice: ToolChoice | None = None
    format: OutputFormat | None = None
    effort: str | None = None  # a level, or "auto" for thinking at no stated level
    options: dict[str, Any] = {}  # sampling and the like, by Chat's names; unknown fields keep their own
    option_paths: dict[str, str] = {}  # the client's name for an option, where it differs
    compact: Literal["item", "endpoint"] | None = None
    body: Json = {}  # as the client sent it
    cache_key: str | None = None  # constant within a conversation, for providers that route by one

    def path(self, at: int) -> str:
        return f"{self.items_path}[{at}]"


def text_of(parts: list[Part]) -> str:
    return "\n\n".join([part.text for part in parts if type(part) is Text])


def data_url(media_type: str, base64: str) -> str:
    return f"data:{media_type};base64,{base64}"
