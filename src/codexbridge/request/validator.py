"""Checks a value against a client's JSON Schema, which must not make us fetch a URL or hang."""

from collections.abc import Callable, Iterator
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators
from msgspec.json import encode
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from ..codec import Json, dumps, loads
from ..diagnostics import Diagnostics
from ..errors import RequestError
from .schemas import objects_in

# Nested alternatives can take exponential time, so a check gets a number of keyword evaluations and no more.
_BASE_STEPS = 20_000
_STEPS_PER_BYTE = 10
_Keyword = Callable[[Any, Any, Any, Any], Iterator[ValidationError]]


class _TooCostly(Exception):
    pass


def compile_schema(given: Json, path: str, log: Diagnostics) -> Callable[[Any], str | None]:
    """A function that tells the first way in which a value breaks the schema."""
    schema = loads(dumps(given))
    patterns: dict[str, SchemaValidator] = {}
    for node in objects_in(schema):
        if isinstance(node.get("$schema"), str):
            del node["$schema"]  # it would switch to a validator class that lacks our guards
        if any(isinstance(ref := node.get(key), str) and ref[:1] != "#" for key in ("$ref", "$dynamicRef")):
            raise RequestError("a $ref must point inside the schema.", code="invalid_schema", path=path)
        if "patternProperties" in node:  # jsonschema matches these with `re`, in places that we cannot replace
            log.degraded("format.unchecked", path, "patternProperties and what depends on them are not checked")
            for key in ("patternProperties", "additionalProperties", "unevaluatedProperties"):
                node.pop(key, None)
        if isinstance(pattern := node.get("pattern"), str):
            try:
                patterns[pattern] = SchemaValidator(core_schema.str_schema(pattern=pattern))
            except PatternError:
                log.degraded("format.unchecked", path, "a pattern that cannot be matched in linear time is not checked")
    try:
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(()))
    except (SchemaError, RecursionError) as error:
        reason = error.message[:200] if isinstance(error, SchemaError) else "it is nested too deeply"
        raise RequestError(f"this is not a valid JSON Schema: {reason}", code="invalid_schema", path=path) from None
    return lambda value: _first_fault(schema, patterns, value)


def _first_fault(schema: Json, patterns: dict[str, SchemaValidator], value: Any) -> str | None:
    steps = iter(range(_BASE_STEPS + _STEPS_PER_BYTE * len(dumps(value))))

    def counted(keyword: _Keyword) -> _Keyword:
        def run(validator: Any, argument: Any, instance: Any, node: Any) -> Iterator[ValidationError]:
            if next(steps, None) is None:
                raise _TooCostly
            return keyword(validator, argument, instance, node)

        return run

    def matches(validator: Any, pattern: Any, instance: Any, node: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and pattern in patterns and not patterns[pattern].isinstance_python(instance):
            yield ValidationError(f"the text does not match {pattern!r}")

    keywords = {**Draft202012Validator.VALIDATORS, "pattern": matches, "uniqueItems": _unique_items}
    guarded = validators.extend(Draft202012Validator, {name: counted(run) for name, run in keywords.items()})  # type: ignore[no-untyped-call]
    try:
        fault = next(guarded(schema, registry=Registry()).iter_errors(value), None)
    except (_TooCostly, RecursionError):
        return "the schema is too costly to check"
    except Unresolvable as error:
        return f"the schema's reference {error.ref!r} leads nowhere"
    return None if fault is None else f"{fault.json_path}: {fault.message[:300]}"


def _unique_items(validator: Any, wanted: Any, instance: Any, node: Any) -> Iterator[ValidationError]:
    """jsonschema compares every pair of objects."""
    if (
        wanted
        and isinstance(instance, list)
        and len({encode(item, order="sorted") for item in instance}) < len(instance)
    ):
        yield ValidationError("the items are not unique")
