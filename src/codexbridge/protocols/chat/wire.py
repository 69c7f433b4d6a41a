"""What we read of Chat Completions. Nearly everything can be null or absent at some provider."""

from typing import Any

from ...codec import Json, Record


class Function(Record):
    name: str | None = None
    arguments: Any = None  # a string, but some servers send the object
    input: str | None = None  # of a custom tool


class ToolCall(Record):
    index: int | None = None
    id: str | None = None
    function: Function | None = None
    custom: Function | None = None
    extra_content: Json | None = None  # Gemini's signature


class ImageUrl(Record):
    url: str
    detail: str | None = None


class FileData(Record):
    file_data: str | None = None
    file_id: str | None = None
    filename: str | None = None


class Part(Record):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: "list[Part] | str | None" = None  # Mistral
    image_url: ImageUrl | str | None = None
    file: FileData | None = None
    document_url: str | None = None  # Mistral
    cache_control: Json | None = None


def thinking_in(part: Part) -> str:
    return part.thinking if isinstance(part.thinking, str) else "".join([p.text or "" for p in part.thinking or ()])


class Detail(Record):
    """An entry of `reasoning_details` that a client sends back."""

    data: str | None = None
    text: str | None = None
    summary: str | None = None
    # Ours say where in the turn the reasoning stood, which one Chat message cannot otherwise tell.
    after_text: int = 0
    after_calls: int = 0


class Message(Record):
    role: str
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    function_call: Function | None = None
    name: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Detail] | None = None
    cache_control: Json | None = None


class Definition(Record):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: Json | None = None


class Tool(Record):
    type: str = "function"
    function: Definition | None = None
    custom: Definition | None = None
    cache_control: Json | None = None


class AllowedTools(Record):
    tools: list[Tool]
    mode: str = "auto"


class NamedChoice(Tool):
    name: str | None = None  # the older `function_call`
    allowed_tools: AllowedTools | None = None


class Schema(Record):
    name: str = "output"
    description: str | None = None
    schema: Json | None = None
    strict: bool | None = None


class ResponseFormat(Record):
    type: str
    json_schema: Schema | None = None


class Switch(Record):
    """`reasoning` (OpenRouter) or `thinking` (DeepSeek and others)."""

    effort: str | None = None
    enabled: bool | None = None
    budget_tokens: int | None = None
    max_tokens: int | None = None
    type: str | None = None


class Location(Record):
    approximate: Json | None = None


class SearchOptions(Record):
    search_context_size: str | None = None
    user_location: Location | None = None


class StreamOptions(Record):
    include_usage: bool | None = None


class Request(Record):
    model: str
    messages: list[Message]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[Tool] | None = None
    functions: list[Definition] | None = None
    tool_choice: str | NamedChoice | None = None
    function_call: str | NamedChoice | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: str | None = None
    reasoning: Switch | None = None
    thinking: Switch | None = None
    web_search_options: SearchOptions | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n: int | None = None
    stop: str | list[str] | None = None


class TokenDetails(Record):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None


class Usage(TokenDetails):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    prompt_token_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    prompt_cache_hit_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    num_cached_tokens: int | None = None
    prompt_audio_seconds: float | None = None


class Source(Record):
    """A web source: an annotation, nested or flat, or a search result."""

    url: str | None = None
    link: str | None = None
    title: str | None = None
    start_index: int | None = None
    end_index: int | None = None
    url_citation: "Source | None" = None


class Delta(Record):
    """A piece of the model's message, or all of it."""

    content: Any = None  # a string, Mistral's parts, or Cloudflare's parsed JSON
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[ToolCall] | None = None
    refusal: str | None = None
    reasoning_details: list[Json] | None = None
    function_call: Function | None = None
    annotations: list[Source] | None = None
    extra_content: Json | None = None
    reasoning_encrypted: Any = None
    audio: Json | None = None
    images: Any = None
    executed_tools: Any = None
    thinking_blocks: Any = None  # LiteLLM
    reasoning_text: Any = None  # these two from Copilot
    reasoning_opaque: Any = None


class Choice(Record):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None
    stop_reason: Any = None  # vLLM: the stop sequence that matched
    error: Any = None
    usage: Usage | None = None  # Moonshot


class Groq(Record):
    usage: Usage | None = None
    error: Any = None


class Chunk(Record):
    """A streamed chunk, or a whole reply."""

    choices: list[Choice] | None = None
    model: str | None = None
    usage: Usage | None = None
    error: Any = None
    x_groq: Groq | None = None
    search_results: list[Source] | None = None  # Perplexity
    citations: list[Any] | None = None
    web_search: list[Source] | None = None  # Zhipu
    base_resp: Json | None = None  # MiniMax's status
    message: Any = None  # of a flat error
