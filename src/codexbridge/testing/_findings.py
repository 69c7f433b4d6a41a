"""The rules, and whom breaking each one hurts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._wire import get

_SPECIFICATION = "Open Responses validators"
_VENDOR = "the provider, which answers 400"
_BREAKS = {
    "encoding": "every client",
    "json": "every client",
    "surrogate": "Codex, which skips the event, and programs that print it",
    "shape": "typed SDKs, and Codex, which skips what it cannot parse",
    "opening": "the SDKs' stream helpers",
    "ending": "Codex, which retries, and the SDKs, which take a cut for success",
    "stop-reason": "agent loops, which go by it",
    "event-name": "the anthropic SDK and Claude Code",
    "order": "the SDKs' stream helpers, Codex and Claude Code",
    "stable-id": "clients that match events by id, such as the openai SDK's Responses helper",
    "sent-once": "the openai SDK, which concatenates repeats",
    "deltas": "pydantic-ai and LangChain, which build from deltas",
    "unclosed": "Codex and Claude Code, which drop what never closes",
    "final-output": "the openai SDK, which takes its result from there",
    "call-id": "Codex and Claude Code, which pair results by it",
    "half-call": "Codex and Claude Code, which run the call",
    "usage": "Codex, which repeats the request, and the SDKs' totals",
    "error": "Codex and the SDKs, which lose the message",
    "done-marker": "clients that wait for [DONE]",
    "data-only": "Gemini CLI, which loses the stream or misses the error, and the google-genai SDK",
    "specification": _SPECIFICATION,
    **dict.fromkeys(["field", "role", "empty", "pairing", "arguments", "tools", "signature", "deepseek"], _VENDOR),
}


@dataclass(frozen=True)
class Finding:
    """A broken rule: where (an event and its line, or a JSON path), which rule, and what is wrong."""

    position: str
    rule: str
    message: str

    @property
    def breaks(self) -> str:
        """Whom this hurts."""
        return _BREAKS[self.rule]

    @property
    def is_fault(self) -> bool:
        """False for a departure from the Open Responses specification that no known client minds."""
        return self.breaks != _SPECIFICATION

    def __str__(self) -> str:
        level = "fault" if self.is_fault else "note"
        return f"{self.position}: {level} [{self.rule}] {self.message} (breaks {self.breaks})"


Findings = Iterator[Finding]
_TYPE_NAMES = {str: "a string", int: "an integer", list: "an array", dict: "an object"}


def require(position: str, rule: str, value: Any, fields: dict[str, Any]) -> Findings:
    """Each dotted path in `fields` must hold a value of the type given, or be the string given."""
    for path, wanted in fields.items():
        found = get(value, *path.split("."))
        if found != wanted if isinstance(wanted, str) else type(found) is not wanted:
            yield Finding(position, rule, f"{path} must be {_TYPE_NAMES.get(wanted) or repr(wanted)}")
