"""Images and files, fitted to what a provider can read."""

from ..profile import Profile
from ..support.data_urls import as_base64, inline_text, media_type
from .context import Context
from .model import File, Image, Message, Native, Part, Request, Result, Text
from .options import kept_cache_mark
from .rules import Rules


def fit_part(part: Part, owner: Message | Result, request: Request, context: Context, rules: Rules) -> Part:
    """The part, or a note in its place. A refusal would repeat on every turn, as the part stays in the history."""
    profile, log = context.profile, context.log
    part.cache = kept_cache_mark(part.cache, profile, log)
    if isinstance(part, Text):
        return part
    if not isinstance(part, Native) and part.url:
        part.url = as_base64(part.url)
    if type(part) is File and part.url and (media_type(part.url) or "").startswith("image/"):
        part = Image(part.url, cache=part.cache)
    is_the_models_own = type(owner) is Message and owner.role == "assistant"
    is_text_file = type(part) is File and not rules.has_text_files and inline_text(part.url or "")
    if is_text_file or (is_the_models_own and request.protocol != profile.protocol):
        return stand_in(part, request.path(owner.at), context)
    return part if _is_readable(part, request, profile, rules) else stand_in(part, request.path(owner.at), context)


def stand_in(part: Image | File | Native, path: str, context: Context) -> Text:
    """A text file's own text, which every model reads, or a note that says what was left out."""
    if type(part) is File and (text := inline_text(part.url or "")):
        return Text(f"{part.name}:\n{text}" if part.name else text, part.cache)
    kind = type(part).__name__.lower()
    context.log.dropped("content.unsupported", path, f"{context.profile.name} cannot take this {kind} part")
    return Text(f"[Left out, because this model cannot read it: {_described(part)}]", part.cache)


def takes_media(part: Image | File, profile: Profile) -> bool:
    if isinstance(part, File):
        return profile.files
    return profile.images == "all" or (profile.images == "inline" and part.url.startswith("data:"))


def _is_readable(part: Image | File | Native, request: Request, profile: Profile, rules: Rules) -> bool:
    if isinstance(part, Native):
        return request.protocol == profile.protocol
    if not takes_media(part, profile):
        return False
    if isinstance(part, File):
        # A document's address is what `document_url` is for. Only OpenAI's own part can name a file that it holds.
        if profile.file_part != "file":
            return part.url is not None and (profile.file_part == "document_url" or rules.reads_file(part))
        return rules.reads_file(part)
    if (inline_type := media_type(part.url)) is None:
        return rules.fetches_images
    return rules.image_types is None or inline_type in rules.image_types


def _described(part: Image | File | Native) -> str:
    if isinstance(part, Native):
        return f"content of type {part.value.get('type')}"
    remote = part.url if part.url and not part.url.startswith("data:") else None
    if isinstance(part, Image):
        return f"the image at {remote}" if remote else "an image"
    return f"the file {remote or part.name or part.file_id or 'attached'}"
