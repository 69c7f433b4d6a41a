"""Holds a Responses conversation with a Chat provider, through the openai SDK and with no server between them.

Run: DEEPSEEK_API_KEY=... python examples/sdk_transport.py deepseek deepseek-chat
"""

import sys

import httpx2
from openai import OpenAI

from codexbridge import Profile
from codexbridge.integrations.transport import BridgeTransport


def main(upstream: Profile | str, model: str) -> None:
    """Print two answers, of which the second depends on the first turn."""
    with OpenAI(api_key="unused", http_client=httpx2.Client(transport=BridgeTransport(upstream))) as client:
        first = client.responses.create(model=model, input="Pick a number.")
        second = client.responses.create(model=model, input="Double it.", previous_response_id=first.id)
    print(first.output_text, second.output_text, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
