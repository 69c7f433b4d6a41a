"""The two parts that a protocol plays in a reply. Used as they are, they read nothing and write nothing."""

from functools import lru_cache
from typing import TYPE_CHECKING

from ..codec import Json, dumps
from ..errors import UpstreamError
from .blocks import Block, Citation
from .context import Context
from .ending import Ending

if TYPE_CHECKING:
    from .machine import Machine


@lru_cache(128)
def _event_line(name: str) -> bytes:
    return f"event: {name}\ndata: ".encode()


class Reader:
    """Tells the machine what an upstream's bytes say. It raises where they are unreadable."""

    copies = 1  # how many times the event last read spelled the fragment that `read` returned
    error: UpstreamError | None = None  # one that the upstream has sent ahead of its ending
    omitted_frame = b""  # what clients wait for, where `end` accepts a stream without it

    def __init__(self, machine: "Machine") -> None:
        self.machine = machine

    def read(self, data: bytes, event: bytes) -> str | None:
        """Read one SSE event.

        Returns a fragment only if it was all the event did, it went to the machine unchanged, and any other
        non-empty string in its place would go the same way, bar arguments that begin with a brace. The fast lane
        relies on that.
        """
        raise NotImplementedError

    def read_whole(self, body: bytes) -> None:
        """Read an unstreamed reply."""
        raise NotImplementedError

    def end(self) -> None:
        """The input is over and the machine has no ending. Give it one, if what was read amounts to one."""

    def fail(self, error: UpstreamError) -> None:
        """The upstream itself said that it failed."""
        self.machine.ensure_started()
        self.machine.fail(error)

    def whole_body(self) -> Json:
        """The upstream's own unstreamed form of what was read, where the protocol's stream holds one."""
        return {}


class Writer:
    """Spells the machine's moves as a client's events, which gather in `events`. It makes no decisions."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.events: list[Json] = []
        self.sequence = 0  # the number for the next event, in protocols that count them

    def start(self) -> None: ...

    def open(self, block: Block) -> None: ...

    def fragment(self, block: Block, text: str) -> None: ...

    def cite(self, block: Block, citation: Citation) -> None: ...

    def close(self, block: Block, *, whole: bool = True) -> None: ...

    def end(self, ending: Ending) -> None: ...

    def keepalive(self) -> None: ...

    def early_keepalive(self) -> bytes:
        """For passthrough before the upstream's first event, whose id none of ours may contradict."""
        return b": keepalive\n\n"

    def resume(self, first: Json, last: Json) -> None:
        """Take over an upstream's stream in the same protocol, given its first and latest events."""

    def body(self, ending: Ending) -> Json:
        """The unstreamed reply."""
        raise NotImplementedError

    def encode(self, events: list[Json]) -> bytes:
        frames: list[bytes] = []
        for event in events:
            frames += _event_line(event["type"]), dumps(event), b"\n\n"
        return b"".join(frames)

    def trailer(self, ending: Ending) -> bytes:
        """What follows the last event on the wire."""
        return b""

    def report_unwritten(self, block: Block) -> None:
        what = (block.data or {}).get("type") if block.kind == "native" else block.kind
        self.context.log.dropped("output.unsupported", f"output[{what}]", "the client's protocol has no place for it")
