"""Tools for testing a provider adapter, or a service that talks to a model, offline. See docs/testing.md."""

from ._check.findings import Finding
from ._meaning import read, read_history
from ._provider import Paced, Raw, Received, ScriptedProvider
from ._render import render
from ._render.style import QUIRKS
from ._serve import serve
from ._turns import PROTOCOLS, Call, Failure, Reasoning, Refusal, Text, Turn, Usage

__all__ = [
    "PROTOCOLS",
    "QUIRKS",
    "Call",
    "Failure",
    "Finding",
    "Paced",
    "Raw",
    "Reasoning",
    "Received",
    "Refusal",
    "ScriptedProvider",
    "Text",
    "Turn",
    "Usage",
    "read",
    "read_history",
    "render",
    "serve",
]
