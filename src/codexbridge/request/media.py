"""Images and files, fitted to what a provider can read."""

import re
from base64 import b64decode
from urllib.parse import unquote_to_bytes

from ..errors import RequestError
from ..profile import Profile
from .context import Context
from .model import File, Image, Message, Native, Part, Request, Result, Text
from .options import kept_cache_mark
from .rules import Rules

_DATA_URL = re.compile(r"data:([^;,]{0,200})")
_CHARSET = re.compile(r";charset=(utf-?\d+|iso-8859-\d+|latin-?1|windows-\d+|gbk|shift_jis|big5)", re.IGNORECASE)
_BINARY_TYPES = ("image/", "audio/", "video/", "application/pdf")


def fit_part(part: Part, owner: Message | Result, request: Request, context: Context, rules: Rules) -> Part:
    """The part, or a note in its place. A refusal would repeat on every turn, as the part stays in the history."""
    profile, log = context.profile, context.log
    part.cache = kept_cache_mark(part.cache, profile, log)
    if isinstance(part, Text):
        return part
    if type(part) is File and part.url and (media_type(part.url) or "").startswith("image/"):
        part = Image(part.url, cache=part.cache)
    takes_text_files = rules.has_text_files and profile.files
    if type(part) is File and not takes_text_files and (text := inline_text(part.url or "")):  # every model reads text
        return Text(f"{part.name}:\n{text}" if part.name else text, part.cache)
    is_the_models_own = type(owner) is Message and owner.role == "assistant"
    if _is_readable(part, request, profile, rules) and not (is_the_models_own and request.protocol != profile.protocol):
        return part
    kind = type(part).__name__.lower()
    log.dropped("content.unsupported", request.path(owner.at), f"{profile.name} cannot take this {kind} part")
    return Text(f"[Left out, because this model cannot read it: {_described(part)}]", part.cache)


def media_type(url: str) -> str | None:
    """That of a data URL."""
    found = _DATA_URL.match(url)
    return found[1].lower().replace("image/jpg", "image/jpeg") if found else None


def inline_text(url: str) -> str | None:
    """What a data URL holds, if that is text."""
    if (media_type(url) or "image/").startswith(_BINARY_TYPES):
        return None
    header, _, data = url.partition(",")
    try:
        content = b64decode(data) if header.lower().endswith(";base64") else unquote_to_bytes(data)
    except ValueError:
        raise RequestError("A file's data is not base64.") from None
    charset = _CHARSET.search(header)
    try:
        text = content.decode(charset[1] if charset else "utf-8")
    except (ValueError, LookupError):
        return None
    return None if "\0" in text else text.removeprefix("\ufeff")


def _is_readable(part: Part, request: Request, profile: Profile, rules: Rules) -> bool:
    if type(part) is File:
        return profile.files and rules.reads_file(part)
    if type(part) is not Image:
        return request.protocol == profile.protocol
    inline_type = media_type(part.url)
    if inline_type is None:
        return profile.images == "all"
    return profile.images != "none" and (rules.image_types is None or inline_type in rules.image_types)


def _described(part: Image | File | Native) -> str:
    if isinstance(part, Native):
        return f"content of type {part.value.get('type')}"
    remote = part.url if part.url and not part.url.startswith("data:") else None
    if isinstance(part, Image):
        return f"the image at {remote}" if remote else "an image"
    return f"the file {remote or part.name or part.file_id or 'attached'}"
