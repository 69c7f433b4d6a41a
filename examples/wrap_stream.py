"""Turns the openai SDK's Chat stream into Responses events.

Run: OPENAI_BASE_URL=https://api.deepseek.com OPENAI_API_KEY=... python examples/wrap_stream.py deepseek-chat
"""

import sys

from openai import OpenAI

from codexbridge.integrations import wrap_events


def main(client: OpenAI, model: str) -> None:
    """Print an answer as it arrives, then how it ended."""
    chunks = client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hello."}], stream=True)
    for event in wrap_events(chunks, "responses"):
        if event["type"] == "response.output_text.delta":
            print(event["delta"], end="", flush=True)
    print(f"\n[{event['type']}]")


if __name__ == "__main__":
    main(OpenAI(), sys.argv[1])
