"""What Google refuses in a request."""

import re
from collections import Counter

from ..._findings import Finding, Findings
from ..._wire import Json, get, string
from ..request_rules import answer, unanswered
from .wire import members, respelled

# The last two stand for what the path says.
_FIELDS = """contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels
serviceTier store model stream""".split()
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")


def check(given: Json) -> Findings:
    body = respelled(given)
    for name in sorted(body.keys() - set(_FIELDS)):
        yield Finding(f"$.{name}", "field", "there is no such field")
    yield from _contents(members(body.get("contents")))
    yield from _tools(members(body.get("tools")))
    thinking = respelled(respelled(body.get("generationConfig")).get("thinkingConfig"))
    if {"thinkingBudget", "thinkingLevel"} <= thinking.keys():
        yield Finding("$.generationConfig.thinkingConfig", "field", "give a budget or a level, and not both")


def _contents(contents: list[Json]) -> Findings:
    if not contents:
        yield Finding("$.contents", "empty", "contents must have at least one entry")
    waiting: Counter[str] = Counter()
    for index, content in enumerate(contents):
        at, role, parts = f"$.contents[{index}]", content.get("role", "user"), members(content.get("parts"))
        if role not in ("user", "model"):
            yield Finding(at, "role", f"unknown role {role!r}")
        if not parts or not all(part.keys() - {"thought", "thoughtSignature"} for part in parts):
            yield Finding(at, "empty", "a turn needs parts, and each part needs data")
        if role == "model":
            waiting.update(string(part, "functionCall", "name") for part in parts if "functionCall" in part)
            if waiting and index == 0:
                yield Finding(at, "pairing", "a call must follow a user's turn")
            continue
        for part in parts:
            if "functionResponse" in part:
                yield from answer(at, waiting, string(part, "functionResponse", "name"))
                if not isinstance(get(part, "functionResponse", "response"), dict):
                    yield Finding(at, "field", "a result's response must be an object")
        yield from unanswered(at, waiting)
    yield from unanswered("$.contents", waiting)


def _tools(tools: list[Json]) -> Findings:
    names = set()
    for index, tool in enumerate(tools):
        for function in members(tool.get("functionDeclarations")):
            at, name = f"$.tools[{index}]", string(function, "name")
            if not _NAME.fullmatch(name) or name in names:
                yield Finding(at, "tools", f"the name {name!r} is repeated, or is not a letter or _ and then a word")
            if {"parameters", "parametersJsonSchema"} <= function.keys():
                yield Finding(at, "tools", f"{name} has both parameters and parametersJsonSchema")
            names.add(name)
