"""What a model's name tells of how it writes. The name counts, since any provider may resell any model."""

import re

_CLOSED = re.compile(r"(?<![a-z])(?:claude|opus|sonnet|haiku|gemini|(?:chat)?gpt(?!.?oss)|codex|o[134](?![a-z0-9]))")
# Open models are often named for the closed one that they were trained to imitate.
_OPEN = re.compile(r"qw[eq]|(?<!o)llama|gemma|glm|deepseek|mistral|distill|gguf")
_ALWAYS_THINKS = re.compile(r"thinking|qwq|deepseek.?r1|minimax.?m2")


def is_open_model(name: str) -> bool:
    """False for Claude, GPT and Gemini. Their calls never leak, so any markup in their text is a quotation."""
    name = name.lower()
    return not _CLOSED.search(name) or bool(_OPEN.search(name))


def template_opens_thought(name: str) -> bool:
    """Whether the prompt always ends with `<think>`, so that the model writes only the closing tag."""
    return bool(_ALWAYS_THINKS.search(name.lower())) and is_open_model(name)
