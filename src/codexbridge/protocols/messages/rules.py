"""What Anthropic takes of schemas and media."""

from ...request.media import inline_text, media_type
from ...request.model import File
from ...request.rules import OutputSchema, Rules, SchemaDialect
from ...request.schemas import object_schemas, rewritten
from ...support.codec import Json, dumps_text

_BOUNDS = (
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems "
    "minProperties maxProperties"
).split()
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def _fit_output(schema: Json) -> OutputSchema | None:
    if any(map(_is_open, object_schemas(schema))):
        return None
    loose = rewritten(schema, _with_bounds_described)
    return OutputSchema(rewritten(loose, _closed), is_looser=loose != schema)


def _is_open(node: Json) -> bool:
    """Whether an object takes keys that its schema does not name, which structured output cannot say."""
    return node.get("additionalProperties", "properties" not in node) is not False


def _with_bounds_described(node: Json) -> Json:
    """Structured output refuses these keywords. Like Anthropic's SDK, we move them into the description."""
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    barred = _BOUNDS if node.get("format") in _FORMATS else [*_BOUNDS, "format"]
    if bounds := {key: node.pop(key) for key in barred if key in node}:
        node["description"] = f"{node.get('description', '')} {dumps_text(bounds)}".lstrip()
    return node


def _closed(node: Json) -> Json:
    """Structured output needs `additionalProperties: false` on each object."""
    return {"additionalProperties": False, **node} if "properties" in node else node


def _reads_file(file: File) -> bool:
    if file.url is None:  # only OpenAI can open its own files
        return False
    return media_type(file.url) in (None, "application/pdf") or bool(inline_text(file.url))


# Anthropic's strict mode bars keywords such as `minimum` and caps the number of strict tools, and one such tool fails
# the whole request. So another dialect's tool is never sent as strict.
RULES = Rules(
    schemas=SchemaDialect(fit_output=_fit_output, takes_root_unions=False),
    image_types=("image/jpeg", "image/png", "image/gif", "image/webp"),
    reads_file=_reads_file,
    has_text_files=True,
)
