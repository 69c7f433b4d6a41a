"""What the machine, the reader and the writer of one reply share."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ..diagnostics import Diagnostics
from ..errors import UpstreamError
from ..limits import Limits
from ..request.identity import ToolIdentityMap
from ..request.model import Request
from .ending import TerminalHook

_SHORTEST_KEY = 8  # blanking a dummy such as "x" would only garble the message


class Context(Struct):
    request: Request
    model: str  # as the client named it
    response_id: str  # without any protocol's prefix
    clock: Callable[[], float]
    began: float
    limits: Limits
    log: Diagnostics
    tools: ToolIdentityMap | None  # None where the request is unknown
    used_call_ids: set[str] = set()
    hooks: list[TerminalHook] = []
    issuer: str = "none"
    finish_reasons: Mapping[str, str] = {}
    think_tags: bool = True
    need_arguments: Collection[str] = ()  # the tools that have a required parameter
    api_key: str = ""

    def for_one_reading(self) -> "Context":
        """A copy to use up, so that the same request can be sent again."""
        return replace(self, used_call_ids=set(self.used_call_ids), hooks=list(self.hooks))

    def without_key(self, data: bytes) -> bytes:
        """Providers quote a key that they refuse, and the client must not learn it."""
        return data.replace(self.api_key.encode(), b"[redacted]") if len(self.api_key) >= _SHORTEST_KEY else data

    def redacted(self, error: UpstreamError) -> UpstreamError:
        for field in ("message", "code", "path"):
            if text := getattr(error, field):
                setattr(error, field, self.without_key(text.encode(errors="replace")).decode())
        error.args = (error.message,)
        return error
