"""What a client asks for, as far as its request line and headers say."""

from collections.abc import Mapping

# By their ends, since hosts and SDKs put anything in front.
_PROTOCOL_AT = {
    "/responses": "responses",
    "/responses/compact": "responses",
    "/chat/completions": "chat",
    "/messages": "messages",
    "/messages/count_tokens": "messages",
    "/images/generations": "images",
    "/images/edits": "images",
}


class Incoming:
    """`headers` has lower-case names. `route` is the API to relay, or empty; `protocol` is the one to answer in."""

    def __init__(self, method: str, path: str, query: str, headers: Mapping[str, str]) -> None:
        self.method, self.path, self.query, self.headers = method, path.rstrip("/"), query, headers
        api = next((route for route in _PROTOCOL_AT if self.path.endswith(route)), "")
        self.route = api if method == "POST" else ""
        self.protocol = _PROTOCOL_AT.get(api) or ("messages" if "anthropic-version" in headers else "chat")

    @property
    def keys(self) -> list[str]:
        """The keys that the client shows. Claude Code may send both headers."""
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else ""
        return [key for key in (bearer, self.headers.get("x-api-key")) if key]
