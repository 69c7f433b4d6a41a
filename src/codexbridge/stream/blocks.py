"""The pieces of a turn, as the machine records them and writers read them."""

import re
from collections.abc import Hashable
from typing import Literal

from msgspec import Struct

from ..codec import Json, loads_object
from ..request.identity import ToolIdentity
from .custom_input import CustomInput

Kind = Literal["text", "refusal", "reasoning", "call", "search", "image", "native"]
_STRUCTURE = re.compile(rb'\\.|["{}]', re.DOTALL)


class Citation(Struct):
    """A web source for the characters from `start` to `end` of a text block."""

    url: str
    title: str
    start: int
    end: int


class Block(Struct, eq=False):
    kind: Kind
    key: Hashable = None  # the reader's name for it; a fragment under another key begins another block
    content: bytearray = bytearray()  # UTF-8, as a list of fragments would take ten times the memory
    half: str = ""  # a high surrogate that waits for its partner
    ended: bool = False  # the upstream said that nothing more will come
    phase: str | None = None
    citations: list[Citation] | None = None
    # Reasoning: what must return to the provider. Search: query and sources. Image: its fields. Native: the item.
    data: Json | None = None

    @property
    def text(self) -> str:
        return self.content.decode()


class CallBlock(Block, eq=False):
    """A call that the client is to run. `content` holds its arguments."""

    id: str = ""
    given_id: str = ""  # the upstream's, which may be missing or repeated
    name: str = ""
    tool: ToolIdentity | None = None  # set once the name is whole
    input: CustomInput | None = None  # for a custom tool
    arguments: Json | None = None  # set once they are whole
    closed: bool = False
    scanned: int = 0
    depth: int = 0
    quoted: bool = False

    def has_whole_arguments(self, depth: int) -> bool:
        self.arguments = loads_object(self.content, depth)
        return self.arguments is not None

    def just_balanced(self) -> bool:
        """Whether the outer brace has closed since the last look. Parsing after every fragment would be quadratic."""
        for token in _STRUCTURE.finditer(self.content, self.scanned) if self.depth >= 0 else ():
            self.scanned = token.end()
            if token[0] == b'"':
                self.quoted = not self.quoted
            elif not self.quoted and token[0] in b"{}":
                self.depth += 1 if token[0] == b"{" else -1
                if self.depth <= 0:
                    self.depth = -1
                    return True
        return False
