"""Checks a value against a client's JSON Schema, which must not make us fetch a URL or hang."""

from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from msgspec.json import encode
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..support.codec import Json, dumps, loads

# Nested alternatives can take exponential time, so a check gets a number of keyword evaluations and no more.
_BASE_STEPS = 20_000
_STEPS_PER_BYTE = 10
# jsonschema evaluates these with `re`, or by walks of its own that we cannot count.
_UNBOUNDED = ("patternProperties", "unevaluatedProperties", "unevaluatedItems")
_NEGATING = {"not", "oneOf", "if", "maxContains"}  # under these, a check left out could fail a valid answer
_Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]


class _TooCostly(Exception):
    pass


def compile_schema(given: Json, path: str, log: Diagnostics) -> Callable[[Any], str | None]:
    """A function that tells the first way in which a value breaks the schema."""
    schema = loads(dumps(given))
    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except (SchemaError, RecursionError) as error:
        reason = error.message[:200] if isinstance(error, SchemaError) else "it is nested too deeply"
        raise RequestError(f"this is not a valid JSON Schema: {reason}", code="invalid_schema", path=path) from None
    nodes = [schema]
    patterns: dict[str, SchemaValidator] = {}
    is_whole = True
    for node in nodes:
        is_whole &= _make_safe(node, patterns)
        nodes += [inner for inner in DRAFT202012.subresources_of(node) if isinstance(inner, dict)]
    _require_inner_references(schema, nodes, path)
    if not is_whole:
        log.degraded("format.unchecked", path, "a part of the schema cannot be checked in linear time")
        if any(not _NEGATING.isdisjoint(node) for node in nodes):
            return lambda value: None
    return lambda value: _first_fault(schema, patterns, value)


def _make_safe(node: Json, patterns: dict[str, SchemaValidator]) -> bool:
    """Remove what escapes our guards, and compile the pattern. Returns whether all can still be checked."""
    node.pop("$schema", None)  # it would switch to a validator class that lacks the guards
    node.pop("$id", None)
    unbounded = [keyword for keyword in _UNBOUNDED if node.pop(keyword, None) is not None]
    if "patternProperties" in unbounded:
        node.pop("additionalProperties", None)
    try:
        if "pattern" in node:
            patterns[node["pattern"]] = SchemaValidator(core_schema.str_schema(pattern=node["pattern"]))
    except PatternError:
        return False
    return not unbounded


def _require_inner_references(schema: Json, nodes: list[Json], path: str) -> None:
    resolver = Registry().with_resource("", DRAFT202012.create_resource(schema)).crawl().resolver()
    made_safe = set(map(id, nodes))
    for reference in {node[key] for node in nodes for key in ("$ref", "$dynamicRef") if key in node}:
        try:
            target = resolver.lookup(reference).contents
        except (Unresolvable, ValueError, TypeError):
            target = None
        if not isinstance(target, bool) and id(target) not in made_safe:
            raise RequestError("a $ref must point to a subschema of the schema.", code="invalid_schema", path=path)


def _first_fault(schema: Json, patterns: dict[str, SchemaValidator], value: Any) -> str | None:
    steps = _BASE_STEPS + _STEPS_PER_BYTE * len(dumps(value))

    def spend(cost: int) -> None:
        nonlocal steps
        steps -= cost
        if steps < 0:
            raise _TooCostly

    def counted(keyword: _Keyword) -> _Keyword:
        def run(validator: Any, argument: Any, instance: Any, node: Any) -> Iterator[ValidationError]:
            spend(1 + (len(argument) // (1024 if keyword is _enum else 32) if isinstance(argument, list | dict) else 0))
            for error in keyword(validator, argument, instance, node) or ():
                spend(len(error.message) // 256)  # a message quotes the whole instance
                yield error

        return run

    def matches(validator: Any, pattern: Any, instance: Any, node: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and pattern in patterns and not patterns[pattern].isinstance_python(instance):
            yield ValidationError(f"the text does not match {pattern!r}")

    keywords = {**Draft202012Validator.VALIDATORS, "pattern": matches, "uniqueItems": _unique_items, "enum": _enum}
    guarded = validators.extend(Draft202012Validator, {name: counted(run) for name, run in keywords.items()})  # type: ignore[no-untyped-call]
    try:
        fault = next(guarded(schema, registry=Registry()).iter_errors(value), None)
    except (_TooCostly, RecursionError):
        return "the schema is too costly to check"
    return None if fault is None else f"{fault.json_path}: {fault.message[:300]}"


def _enum(validator: Any, options: Any, instance: Any, node: Any) -> Iterator[ValidationError]:
    """jsonschema compares each option in Python. `in` agrees with it, except that it takes True for 1."""
    if not (isinstance(instance, str | int) and instance not in (0, 1) and instance in options):
        yield from Draft202012Validator.VALIDATORS["enum"](validator, options, instance, node)


def _unique_items(validator: Any, wanted: Any, instance: Any, node: Any) -> Iterator[ValidationError]:
    """jsonschema compares every pair of objects."""
    if (
        wanted
        and isinstance(instance, list)
        and len({encode(item, order="sorted") for item in instance}) < len(instance)
    ):
        yield ValidationError("the items are not unique")
