"""Images and files, fitted to what a provider can read."""

from base64 import b64decode
from urllib.parse import unquote

from ..diagnostics import Diagnostics
from ..errors import RequestError
from ..providers.profile import Profile
from .model import File, Image, Message, Native, Part, Request, Result, Text
from .options import kept_cache_mark

_TEXT_TYPES = ("data:text/", "data:application/json")


def fit_part(part: Part, owner: Message | Result, request: Request, profile: Profile, log: Diagnostics) -> Part:
    """The part, or a note in its place. A refusal would repeat on every turn, as the part stays in the history."""
    part.cache = kept_cache_mark(part.cache, profile, log)
    if isinstance(part, Text):
        return part
    # Chat providers read only PDFs, if any file, but every model reads text.
    if (
        type(part) is File
        and (profile.protocol == "chat" or not profile.files)
        and (text := inline_text(part.url or ""))
    ):
        return Text(f"{part.name}:\n{text}" if part.name else text, part.cache)
    is_the_models_own = type(owner) is Message and owner.role == "assistant"
    if _is_readable(part, request, profile) and not (is_the_models_own and request.protocol != profile.protocol):
        return part
    kind = type(part).__name__.lower()
    log.dropped("content.unsupported", request.path(owner.at), f"{profile.name} cannot take this {kind} part")
    return Text(f"[Left out, because this model cannot read it: {_described(part)}]", part.cache)


def inline_text(url: str) -> str | None:
    """What a data URL holds, if that is text."""
    if not url[:32].lower().startswith(_TEXT_TYPES):
        return None
    header, _, data = url.partition(",")
    try:
        return b64decode(data).decode("utf-8-sig", "replace") if header.endswith(";base64") else unquote(data)
    except ValueError:
        raise RequestError("A file's data is not base64.") from None


def _is_readable(part: Part, request: Request, profile: Profile) -> bool:
    if type(part) is Image:
        return profile.images == "all" or (profile.images == "inline" and part.url.startswith("data:"))
    if type(part) is File and part.url is None:
        return profile.files and profile.protocol != "messages"
    if type(part) is File:
        return profile.files and (profile.protocol != "chat" or (part.url or "").startswith("data:"))
    return request.protocol == profile.protocol


def _described(part: Image | File | Native) -> str:
    if isinstance(part, Native):
        return f"content of type {part.value.get('type')}"
    remote = part.url if part.url and not part.url.startswith("data:") else None
    if isinstance(part, Image):
        return f"the image at {remote}" if remote else "an image"
    return f"the file {remote or part.name or part.file_id or 'attached'}"
