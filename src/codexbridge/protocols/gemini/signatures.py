"""Thought signatures, in both directions.

Google's own travel through other clients as state, under the four keys below. In the other direction, a provider's
reasoning travels through a Gemini client inside a signature of ours, because Gemini CLI returns nothing else of it.
"""

from base64 import b64decode, b64encode

import msgspec

from ...request.envelope import MARK
from ...support.codec import Record, dumps
from .wire import standard_base64

ON_CALL = "call"  # the signature of the call that follows
ON_THOUGHT = "thought"  # that of the reasoning which holds the state
ON_TEXT = "text"  # a list of `Span`s in the text that precedes
WHOLE_PART = "part"  # a part that Google made or ran by itself

PLACEHOLDER = "skip_thought_signature_validator"
"""What Google takes for a call that it did not make."""

_PREFIX = f"{MARK}1"  # four base64 digits, so the whole stays base64 and survives the SDK's decoding


class Span(Record, array_like=True):
    """A signed part of a text. It is measured back from the end, as a client may join earlier text to it."""

    start: int
    end: int
    signature: str


class Carried(Record, array_like=True):
    """One block of reasoning."""

    envelope: str
    text: str
    after_text: int  # how many characters the model had said since the last part that carried or called


def is_ours(signature: object) -> bool:
    return isinstance(signature, str) and signature.startswith(_PREFIX)


def pack(reasoning: list[Carried]) -> str:
    return _PREFIX + b64encode(dumps(reasoning)).decode()


def unpack(signature: str) -> list[Carried] | None:
    """What one of our signatures carries, or None if it is damaged."""
    try:
        return msgspec.json.decode(b64decode(standard_base64(signature[len(_PREFIX) :])), type=list[Carried])
    except ValueError:
        return None
