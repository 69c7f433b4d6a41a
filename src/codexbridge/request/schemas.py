"""Rewrites of JSON Schemas that strict providers need. Each keeps the meaning or widens it."""

from collections.abc import Callable, Iterator
from typing import Any

from ..codec import Json, dumps_text

_COMBINERS = ("anyOf", "oneOf", "allOf")
_BOUNDS = (
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems uniqueItems "
    "minProperties maxProperties"
).split()
_ANTHROPIC_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SCHEMA_SLOTS = (*_COMBINERS, "items", "prefixItems", "additionalProperties", "not", "if", "then", "else")


def with_object_root(schema: Json | None) -> Json:
    if schema and schema.get("type") == "object" and "properties" in schema:
        return schema
    return {"properties": {}, **(schema or {}), "type": "object"}


def has_open_object(schema: Json | None) -> bool:
    """Whether some object takes keys that the schema does not name, which Anthropic's structured output cannot say."""
    return any(
        node.get("additionalProperties", "properties" not in node) is not False for node in _object_schemas(schema)
    )


def without_bounds(schema: Json) -> Json:
    """Anthropic's structured output refuses these keywords. Like its SDK, we move them into the description."""

    def described(node: Json) -> Json:
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        barred = _BOUNDS if node.get("format") in _ANTHROPIC_FORMATS else [*_BOUNDS, "format"]
        if bounds := {key: node.pop(key) for key in barred if key in node}:
            node["description"] = f"{node.get('description', '')} {dumps_text(bounds)}".lstrip()
        return node

    return dict(_rewritten(schema, described))


def has_root_union(schema: Json) -> bool:
    return "anyOf" in schema or "oneOf" in schema or "allOf" in schema


def without_root_union(schema: Json) -> Json:
    """Anthropic refuses anyOf, oneOf and allOf at the root, so the branches' properties are pooled."""
    if not has_root_union(schema):
        return schema
    variants: dict[str, list[Any]] = {name: [own] for name, own in _as(dict, schema.get("properties")).items()}
    required = list(_as(list, schema.get("required")))
    followed: set[str] = set()
    for combiner in _COMBINERS:
        for branch in _as(list, schema.get(combiner)):
            branch = _as(dict, branch)
            if (reference := _as(str, branch.get("$ref"))) not in followed:  # each definition is pooled once
                followed.add(reference)
                branch = _resolved(branch, schema)
            for name, variant in _as(dict, branch.get("properties")).items():
                variants.setdefault(name, []).append(variant)
            if combiner == "allOf":
                required += _as(list, branch.get("required"))
    pooled = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in variants.items()}
    rest = {key: value for key, value in schema.items() if key not in _COMBINERS}
    return {**rest, "properties": pooled, "required": list(dict.fromkeys(map(str, required)))}


def with_bare_refs(schema: Json) -> Json:
    """Moonshot refuses `type` beside `$ref` or `anyOf`, tuple `items`, and `$schema`."""

    def bare(node: Json) -> Json:
        node.pop("$schema", None)
        if isinstance(node.get("items"), list):
            node["items"] = {"anyOf": node["items"]}
        if "$ref" in node:
            node.pop("type", None)
        elif "type" in node and isinstance(node.get("anyOf"), list):
            kind = node.pop("type")
            node["anyOf"] = [b if "$ref" in _as(dict, b) else {"type": kind, **_as(dict, b)} for b in node["anyOf"]]
        return node

    return with_object_root(_rewritten(without_root_union(schema), bare))


def with_closed_objects(schema: Json) -> Json:
    """Anthropic's structured output needs `additionalProperties: false` on each object."""

    def closed(node: Json) -> Json:
        return {"additionalProperties": False, **node} if "properties" in node else node

    return dict(_rewritten(schema, closed))


def can_be_strict(schema: Json, client: str, upstream: str) -> bool:
    """Each vendor's strict mode refuses schemas that the other's takes, and one such tool fails the whole request.

    OpenAI's needs every object closed and every property required. Anthropic's bars keywords such as `minimum`, and
    caps the number of strict tools.
    """
    if (client == "messages") == (upstream == "messages"):
        return True
    return client == "messages" and all(
        node.get("additionalProperties") is False
        and _as(dict, node.get("properties")).keys() <= set(map(str, _as(list, node.get("required"))))
        for node in _object_schemas(schema)
    )


def _object_schemas(value: Any) -> Iterator[Json]:
    stack = [value]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            if node.get("type") == "object" or "object" in _as(list, node.get("type")):
                yield node
            stack += node.values()
        elif isinstance(node, list):
            stack += node


def _rewritten(schema: Any, rewrite: Callable[[Json], Json]) -> Any:
    """A copy with `rewrite` applied to each subschema. References are not followed, so cycles do no harm."""
    if isinstance(schema, list):
        return [_rewritten(member, rewrite) for member in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            copy[key] = {name: _rewritten(member, rewrite) for name, member in value.items()}
        elif key in _SCHEMA_SLOTS:
            copy[key] = _rewritten(value, rewrite)
    return rewrite(copy)


def _resolved(branch: Json, root: Json) -> Json:
    match str(branch.get("$ref")).split("/"):
        case ["#", section, name]:
            return {**_as(dict, _as(dict, root.get(section)).get(name)), **branch}
        case _:
            return branch


def _as(kind: type, value: Any) -> Any:
    """A schema is the client's own affair: a member of the wrong type counts as empty."""
    return value if isinstance(value, kind) else kind()
