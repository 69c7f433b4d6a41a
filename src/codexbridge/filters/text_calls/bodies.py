"""The parsers for what stands between a call's head and its tail. Each raises `UndecidedError` unless that is whole."""

import re
from typing import Any

from msgspec import Struct

from ...support.codec import dumps_text, loads
from .cursor import Cursor, UndecidedError

_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_ANY_STRING = rf"""<\|"\|>.*?<\|"\|>|<escape>.*?<escape>|{_JSON_STRING}|'[^'\\]*(?:\\.[^'\\]*)*'"""
_LITERAL = rf"""(?s)({_ANY_STRING})|([^][{{}}(),:="'<]+)([:=])?"""
_GARBLED_CALL = r'(?s)(?:\[\s*)?\{\s*"name"\s*:\s*"([^"\\]+)"\s*,\s*"(?:arguments|parameters)"\s*:(.*)\}'
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


class Value(Struct):
    """An argument that was written with no quotes, so that only the tool's schema can tell its type."""

    text: str
    is_string: bool  # the markup itself says so


class WrittenCall(Struct):
    name: str
    arguments: str | dict[str, Value]  # a string is meant as JSON, and is judged like a real call's arguments


def json_arguments(cursor: Cursor, name: str) -> list[WrittenCall]:
    """`{"key": "value"}`"""
    return [WrittenCall(name, _bracketed(cursor, _JSON_STRING))]


def json_calls(cursor: Cursor, _: str) -> list[WrittenCall]:
    """`{"name": "tool", "arguments": {...}}`, several of them, or a list of them."""
    calls = []
    while cursor.peek(r"[{\[]"):
        source = _bracketed(cursor, _JSON_STRING)
        try:
            value = loads(source)
        except ValueError:
            if not (garbled := re.match(_GARBLED_CALL, source)):
                raise UndecidedError from None
            calls.append(WrittenCall(garbled[1], garbled[2].strip().removesuffix(",")))
        else:
            calls += map(_call_in, value if value and type(value) is list else [value])
        cursor.take(";")
    return calls


def literal_arguments(cursor: Cursor, name: str) -> list[WrittenCall]:
    """Gemma's `{key:<|"|>value<|"|>}` and Python's `(key="value")`, which are JSON in another spelling."""
    inside = _bracketed(cursor, _ANY_STRING)[1:-1]
    return [WrittenCall(name, f"{{{re.sub(_LITERAL, _as_json, inside)}}}")]


class TaggedArguments(Struct, frozen=True):
    """A pair of tags around each value. `opening` has the group `key`, and may have the group `string`."""

    opening: str
    closing: str
    last: str  # what follows the last value
    is_padded: bool = False  # a line break on each side of a value belongs to the tags

    def __call__(self, cursor: Cursor, name: str) -> list[WrittenCall]:
        values: dict[str, Value] = {}
        while tag := cursor.take(self.opening):
            if tag["key"] in values:
                raise UndecidedError
            text = self._read_value(cursor)
            if self.is_padded:
                line_break = "\r\n" if text.startswith("\r\n") else "\n"
                text = text.removeprefix(line_break).removesuffix(line_break)
            values[tag["key"]] = Value(text, bool(tag.groupdict().get("string")))
        return [WrittenCall(name, values)]

    def _read_value(self, cursor: Cursor) -> str:
        """Nothing in a value is escaped, so it may hold these very tags. Ending it early would run half a call."""
        start, depth = cursor.at, 0
        for tag in re.compile(f"{self.opening}|{self.closing}").finditer(cursor.text, start):
            cursor.at = tag.end()
            if tag["key"]:
                depth += 1
            elif depth:
                depth -= 1
            elif cursor.peek(f"{self.opening}|{self.last}"):
                return cursor.text[start : tag.start()]
        raise UndecidedError


def _bracketed(cursor: Cursor, string: str) -> str:
    """The text from the bracket at the cursor to its partner. Brackets inside a `string` do not count."""
    start, depth = cursor.at, 0
    for token in re.compile(rf"""(?s)({string})|[][{{}}()"'<]""").finditer(cursor.text, start):
        if token[1] or (token[0] == "'" and string is _JSON_STRING):
            continue
        if token[0] in "\"'<":  # a string that is still open, or a tag that came too early
            break
        depth += 1 if token[0] in "[{(" else -1
        if depth == 0:
            cursor.at = token.end()
            return cursor.text[start : cursor.at]
    raise UndecidedError


def _call_in(value: Any) -> WrittenCall:
    if type(value) is not dict or type(value.get("name")) is not str:
        raise UndecidedError
    # Any other key may be an argument in the wrong place, and the call must not run without it.
    others = [key for key in value if key not in ("name", "id") and (key, value[key]) != ("type", "function")]
    if others not in ([], ["arguments"], ["parameters"]):
        raise UndecidedError
    arguments = value[others[0]] if others else {}
    return WrittenCall(value["name"], arguments if type(arguments) is str else dumps_text(arguments))


def _as_json(token: re.Match[str]) -> str:
    string, word, colon = token.groups()
    if string is None:
        word = word.strip()
        return f"{dumps_text(word)}:" if word and colon else PYTHON_WORDS.get(word, word) + (colon or "")
    if string[0] == "<":
        mark = string.index(">") + 1
        return dumps_text(string[mark:-mark])
    respelled = {'"': r"\"", r"\'": "'", r"\x": r"\u00"}
    return '"' + re.sub(r'(?s)\\.|"', lambda found: respelled.get(found[0], found[0]), string[1:-1]) + '"'
