"""Carries a hook's changes to a request's text back into the client's own body, so that it can still be forwarded."""

from collections.abc import Callable

from msgspec.structs import replace

from ..errors import RequestError
from ..request.model import Call, Request
from ..support.codec import Json
from ..support.strings import map_strings


def with_edits(body: Json, original: Request, edited: Request, read: Callable[[Json], Request]) -> Json | None:
    """A body that reads as `edited`, or None if that takes more than replacing some of its strings."""
    if _says_the_same(original, edited):
        return body
    before, after = _texts_of(original), _texts_of(edited)
    if len(before) != len(after):
        return None
    changes = {old: new for old, new in zip(before, after, strict=True) if old != new}
    patched: Json = map_strings(body, lambda text: changes.get(text, text))
    try:
        return patched if _says_the_same(read(patched), edited) else None
    except RequestError:  # a changed text was also the name of a role or a type
        return None


def _says_the_same(one: Request, other: Request) -> bool:
    return replace(one, body={}, model="") == replace(other, body={}, model="")


def _texts_of(request: Request) -> list[str]:
    texts = [item.arguments for item in request.items if type(item) is Call]

    def note(text: str) -> str:
        texts.append(text)
        return text

    request.map_text(note)
    return texts
