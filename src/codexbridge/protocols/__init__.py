"""One folder a protocol. None imports another, and nothing is written for a pair."""

from . import chat, images, messages, responses

CLIENTS = {"responses": responses.CLIENT, "chat": chat.CLIENT, "messages": messages.CLIENT, "images": images.CLIENT}
UPSTREAMS = {"responses": responses.UPSTREAM, "chat": chat.UPSTREAM, "messages": messages.UPSTREAM}
