"""The ChatGPT Codex backend speaks a narrow dialect of Responses. All of this is observed, not documented."""

from ...diagnostics import Diagnostics
from ...support.codec import Json
from ..fields import objects_in

_FIELDS = frozenset(
    """model instructions input tools tool_choice parallel_tool_calls reasoning service_tier store stream include
    prompt_cache_key client_metadata text""".split()
)
_SOME_INSTRUCTIONS = "Follow the instructions in the conversation."


def fit_to_codex_backend(body: Json, log: Diagnostics, *, compacting: bool = False) -> None:
    for name in [name for name in body if name not in _FIELDS]:
        if body.pop(name) is not None:
            log.dropped("option.unsupported", name, "the ChatGPT Codex backend refuses it")
    if isinstance(body.get("input"), str):
        body["input"] = [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": body["input"]}]}
        ]
    for item in objects_in(body.get("input")):
        if item.get("role") == "system":
            item["role"] = "developer"
        for part in objects_in(item.get("content")):
            part.pop("prompt_cache_breakpoint", None)
    for tool in [*objects_in(body.get("tools")), *objects_in([body.get("tool_choice")])]:
        if str(tool.get("type")).startswith("web_search"):
            tool["type"] = "web_search"
    if compacting:
        return
    included = body["include"] if isinstance(body.get("include"), list) else []
    if "reasoning.encrypted_content" not in included:  # nothing is stored, so this is the only way to keep reasoning
        body["include"] = [*included, "reasoning.encrypted_content"]
    body.update(instructions=body.get("instructions") or _SOME_INSTRUCTIONS, stream=True, store=False)
