"""Rewrites of JSON Schemas that strict providers need. Each keeps the meaning or widens it."""

from collections.abc import Callable, Iterator
from typing import Any

from ..support.codec import Json

_COMBINERS = ("anyOf", "oneOf", "allOf")
_SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SCHEMA_SLOTS = (*_COMBINERS, "items", "prefixItems", "additionalProperties", "not", "if", "then", "else")


def with_object_root(schema: Json | None) -> Json:
    if schema and schema.get("type") == "object" and "properties" in schema:
        return schema
    return {"properties": {}, **(schema or {}), "type": "object"}


def has_root_union(schema: Json) -> bool:
    return "anyOf" in schema or "oneOf" in schema or "allOf" in schema


def without_root_union(schema: Json) -> Json:
    """Anthropic refuses anyOf, oneOf and allOf at the root, so the branches' properties are pooled."""
    if not has_root_union(schema):
        return schema
    variants: dict[str, list[Any]] = {name: [own] for name, own in member_of(schema, "properties", dict).items()}
    required = list(member_of(schema, "required", list))
    followed: set[str] = set()
    for combiner in _COMBINERS:
        for branch in member_of(schema, combiner, list):
            branch = _as(dict, branch)
            if (reference := member_of(branch, "$ref", str)) not in followed:  # each definition is pooled once
                followed.add(reference)
                branch = _resolved(branch, schema)
            for name, variant in member_of(branch, "properties", dict).items():
                variants.setdefault(name, []).append(variant)
            if combiner == "allOf":
                required += member_of(branch, "required", list)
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

    return with_object_root(rewritten(without_root_union(schema), bare))


def object_schemas(value: Any) -> Iterator[Json]:
    stack = [value]
    while stack:
        node = stack.pop()
        if isinstance(node, dict):
            if node.get("type") == "object" or "object" in member_of(node, "type", list):
                yield node
            stack += node.values()
        elif isinstance(node, list):
            stack += node


def rewritten(schema: Any, rewrite: Callable[[Json], Json]) -> Any:
    """A copy with `rewrite` applied to each subschema. References are not followed, so cycles do no harm."""
    if isinstance(schema, list):
        return [rewritten(member, rewrite) for member in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            copy[key] = {name: rewritten(member, rewrite) for name, member in value.items()}
        elif key in _SCHEMA_SLOTS:
            copy[key] = rewritten(value, rewrite)
    return rewrite(copy)


def _resolved(branch: Json, root: Json) -> Json:
    match str(branch.get("$ref")).split("/"):
        case ["#", section, name]:
            return {**_as(dict, member_of(root, section, dict).get(name)), **branch}
        case _:
            return branch


def member_of(node: Json, key: str, kind: type) -> Any:
    return _as(kind, node.get(key))


def _as(kind: type, value: Any) -> Any:
    """A schema is the client's own affair: a member of the wrong type counts as empty."""
    return value if isinstance(value, kind) else kind()
