"""Spellings and sources that several built-in profiles use."""

from ..profile import Profile, levels
from ..support.codec import Json

THINKING_OFF: Json = {"thinking": {"type": "disabled"}}

CHAT = Profile(name="chat")
RESPONSES = Profile(name="responses", protocol="responses")
MESSAGES = Profile(name="messages", protocol="messages")

SAMPLING = "temperature top_p stop"
PENALTIES = "frequency_penalty presence_penalty"
MISTRAL_CALL_ID = r"[A-Za-z0-9]{9}"

LITELLM_MODELS = "litellm 1.115.1: litellm/model_prices_and_context_window_backup.json"
PYDANTIC_AI = "pydantic-ai-slim 2.85.0: pydantic_ai"


def effort(names: str) -> dict[str, Json]:
    """For a provider that takes these levels in `reasoning_effort`."""
    return levels(names, lambda level: {"reasoning_effort": level})


def switch(on: Json, off: Json = THINKING_OFF) -> dict[str, Json]:
    """For a provider that has thinking on or off, and no levels."""
    return {"none": off, **levels("auto minimal low medium high xhigh max", lambda _: on)}


def each(patterns: str, **changes: object) -> dict[str, Json]:
    """Entries for `Profile.models`: the same changes under several patterns."""
    return dict.fromkeys(patterns.split(), changes)
