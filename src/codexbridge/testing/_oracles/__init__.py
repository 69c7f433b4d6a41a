"""One oracle a protocol. The rest of the kit asks these, and never a protocol's name."""

from . import chat, converse, gemini, messages, responses
from .base import Oracle

ORACLES: dict[str, Oracle] = {}
QUIRKS: dict[str, tuple[str, ...]] = {}
"""Real providers' oddities that `render` can imitate, by protocol. None changes what a turn means."""
PLAINEST = chat.ORACLE
"""The one whose errors answer a request to an unknown path."""


def register(oracle: Oracle) -> None:
    ORACLES[oracle.name] = oracle
    QUIRKS[oracle.name] = oracle.quirks


register(chat.ORACLE)
register(messages.ORACLE)
register(responses.ORACLE)
register(gemini.ORACLE)
register(converse.ORACLE)

PROTOCOLS = (responses.ORACLE.name, chat.ORACLE.name, messages.ORACLE.name)
"""The protocols whose requests say everything in their body, and that are both clients and upstreams."""
CLIENT_PROTOCOLS = tuple(name for name, oracle in ORACLES.items() if oracle.has_clients)
"""Every protocol in which a client can ask for a turn."""
UPSTREAM_PROTOCOLS = tuple(ORACLES)
"""Every protocol in which a provider can answer."""
