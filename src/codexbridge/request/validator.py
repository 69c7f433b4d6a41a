"""Checks an answer against a client's JSON Schema, in bounded time and memory.

jsonschema-rs does the checking. It cannot be interrupted, and a short schema whose alternatives refer to one another
takes it exponential time and memory. So it gets a copy of the schema in which each costly part is behind a meter.
"""

from collections.abc import Callable
from itertools import accumulate, islice
from typing import Any
from urllib.parse import unquote

from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..support.codec import Json, dumps, loads
from .schemas import SCHEMA_MAPS, SCHEMA_SLOTS, member_of, objects_within, rewritten

_MOST_SUBSCHEMAS = 10_000
_MOST_PATTERNS = 500
_PATTERN_CHARACTERS = 5000  # in all; one Unicode class can take a quarter of a millisecond to compile
_LONGEST_CHAIN = 32  # of subschemas that apply to one value, each through the last; the library recurses on them
_BYTES_FOR_PATTERNS = 8 << 20  # compiled, and shared among a schema's patterns
_BYTES_FOR_ONE_PATTERN = 2 << 20
_BASE_WORK, _WORK_PER_BYTE, _WORK_TO_EXPLAIN = 500_000, 50, 50_000
_WORK_PER_READING = 10  # of the meter, which is a call into Python

_METER = "x-meter"
_REFERENCES = ("$ref", "$dynamicRef")
_ANCHORS = ("$anchor", "$dynamicAnchor")
_ON_THE_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_COSTLY = frozenset((*SCHEMA_MAPS, *SCHEMA_SLOTS, "pattern", "uniqueItems"))
_NOT_COPIED = frozenset(("$schema", "$id", "$anchor", "$dynamicAnchor", "$defs", "definitions", _METER))
_NEGATING = frozenset(("not", "oneOf", "if", "maxContains"))  # under these, a check left out could fail a valid answer


def compile_schema(given: Json, path: str, log: Diagnostics) -> Callable[[Any], str | None]:
    """A function that tells the first way in which a value breaks the schema."""
    meter = _Meter()
    try:
        copy = _MeteredCopy(loads(dumps(given)))
        patterns, is_whole = _fit_patterns(copy.nodes)
        keywords: Any = {_METER: meter.keyword}
        validator = Draft202012Validator(copy.schema, offline=True, pattern_options=patterns, keywords=keywords)
    except ValueError as error:
        reason = error.message if isinstance(error, ValidationError) else str(error)
        raise RequestError(
            f"this JSON Schema cannot be used: {reason[:200]}.", code="invalid_schema", path=path
        ) from None
    if not is_whole:
        log.degraded("format.unchecked", path, "a pattern cannot be checked in linear time")
        if any(not _NEGATING.isdisjoint(node) for node in copy.nodes):
            return lambda value: None
    return lambda value: _first_fault(validator, meter, value)


def _first_fault(validator: Draft202012Validator, meter: "_Meter", value: Any) -> str | None:
    meter.work_left = _BASE_WORK + _WORK_PER_BYTE * len(dumps(value))
    is_valid = validator.is_valid(value)
    if meter.work_left < 0:
        return "the schema is too costly to check"
    if is_valid:
        return None
    meter.work_left = _WORK_TO_EXPLAIN  # an explanation keeps every failed alternative in memory
    try:
        validator.validate(value)
    except ValidationError as fault:
        if meter.work_left >= 0:
            where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault.instance_path)
            return f"${where}: {fault.message[-300:]}"
    return "it does not match"


class _Meter:
    """A keyword that passes until the work is spent. All that is behind it is then skipped."""

    work_left = 0

    def keyword(self, parent: Json, cost: int, path: Any) -> "_Reading":
        return _Reading(self, cost)


class _Reading:
    def __init__(self, meter: _Meter, cost: int) -> None:
        self._meter = meter
        self._cost = cost

    def validate(self, value: Any) -> None:
        self._meter.work_left -= self._cost + (len(value) if isinstance(value, (list, dict, str)) else 0)
        if self._meter.work_left < 0:
            raise ValueError


class _MeteredCopy:
    """Each target of a reference becomes a numbered definition, so nothing can be reached except through a meter."""

    def __init__(self, root: Json) -> None:
        self._root = root
        objects = list(islice(objects_within(root), _MOST_SUBSCHEMAS + 1))
        _require_few(objects)
        self._anchors = {str(node[key]): node for node in objects for key in _ANCHORS if key in node}
        self._targets: list[Any] = [root]
        self._numbers = {id(root): 0}
        self._chains: dict[int, int] = {}
        self.nodes: list[Json] = []
        definitions = {}
        for number, target in enumerate(self._targets):  # the list grows as references are found
            self._chain_from(target, 0)
            definitions[str(number)] = rewritten(target, self._metered, skip=_NOT_COPIED)
        self.schema = {"$ref": "#/$defs/0", "$defs": definitions}

    def _metered(self, node: Json) -> Json:
        self.nodes.append(node)
        _require_few(self.nodes)  # a part that is also a reference's target is copied twice
        for key in node.keys() & _REFERENCES:
            target = self._target(node.pop(key))
            if id(target) not in self._numbers:
                self._numbers[id(target)] = len(self._targets)
                self._targets.append(target)
            node["allOf"] = [*member_of(node, "allOf", list), {"$ref": f"#/$defs/{self._numbers[id(target)]}"}]
        _modernise(node)
        compares_structures = any(isinstance(member, (list, dict)) for member in member_of(node, "enum", list))
        if _COSTLY.isdisjoint(node) and not compares_structures:
            return node
        width = sum(len(value) for value in node.values() if isinstance(value, (list, dict)))
        return {"if": {_METER: _WORK_PER_READING + width}, "then": node}

    def _target(self, reference: Any) -> Any:
        if not isinstance(reference, str) or not reference.startswith("#"):
            raise ValueError("a $ref must point inside it")
        anchor, *steps = unquote(reference[1:]).split("/")
        try:
            target: Any = self._anchors[anchor] if anchor else self._root
            for step in steps:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"it has nothing at {reference}") from None
        return target

    def _chain_from(self, node: Any, before: int) -> int:
        """The length of the longest chain of subschemas that starts here and applies to one value."""
        if not isinstance(node, dict):
            return 0
        if id(node) not in self._chains and before <= _LONGEST_CHAIN:
            links = [self._target(node[key]) for key in _REFERENCES if key in node]
            links += [
                *member_of(node, "dependentSchemas", dict).values(),
                *member_of(node, "dependencies", dict).values(),
            ]
            for key in node.keys() & _ON_THE_SAME_VALUE:
                links += node[key] if isinstance(node[key], list) else [node[key]]
            self._chains[id(node)] = 1 + max([self._chain_from(link, before + 1) for link in links], default=0)
        length = self._chains.get(id(node), 1)
        if before + length > _LONGEST_CHAIN:
            raise ValueError(f"its references and alternatives form a circle, or a chain of more than {_LONGEST_CHAIN}")
        return length


def _modernise(node: Json) -> None:
    """Schema generators still write tuples as draft 7 did, and a value that may be null as OpenAPI 3.0 did."""
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", True)
    if node.get("nullable") is True and node.get("type") != "null" and isinstance(node.get("type"), str):
        node["type"] = [node["type"], "null"]


def _require_few(nodes: list[Json]) -> None:
    if len(nodes) > _MOST_SUBSCHEMAS:
        raise ValueError(f"it has more than {_MOST_SUBSCHEMAS} subschemas")


def _fit_patterns(nodes: list[Json]) -> tuple[RegexOptions, bool]:
    """Remove the patterns that the linear-time engine cannot take within their share of memory.

    Returns that engine's options, and whether every pattern is still there.
    """
    patterns = {node["pattern"] for node in nodes if isinstance(node.get("pattern"), str)}
    patterns.update(pattern for node in nodes for pattern in member_of(node, "patternProperties", dict))
    if len(patterns) > _MOST_PATTERNS:
        raise ValueError(f"it has more than {_MOST_PATTERNS} different patterns")
    share = min(_BYTES_FOR_ONE_PATTERN, _BYTES_FOR_PATTERNS // (len(patterns) or 1))
    options = RegexOptions(size_limit=share, dfa_size_limit=share)
    shortest_first = sorted(patterns, key=lambda pattern: (len(pattern), pattern))
    unfit = {
        pattern
        for pattern, total in zip(shortest_first, accumulate(map(len, shortest_first)), strict=True)
        if total > _PATTERN_CHARACTERS or not _compiles(pattern, options)
    }
    for node in nodes if unfit else ():
        if str(node.get("pattern")) in unfit:
            node.pop("pattern", None)
        if not unfit.isdisjoint(member_of(node, "patternProperties", dict)):
            del node["patternProperties"]
            node["additionalProperties"] = True  # it would otherwise apply to the keys that the pattern matches
    return options, not unfit


def _compiles(pattern: str, options: RegexOptions) -> bool:
    try:
        Draft202012Validator({"pattern": pattern}, pattern_options=options)
    except ValidationError:
        return False
    return True
