"""How a Messages request differs where Bedrock or Vertex serves Claude."""

from ...request.context import Context
from ...support.codec import Json

_FIRST_VERSION = "2023-06-01"
_NAMES_FOR_FIRST_VERSION = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}


def finish_request(body: Json, context: Context) -> bool:
    profile, headers = context.profile, context.headers
    if profile.claude_host is None:
        return False
    body.pop("model", None)
    version = headers.get("anthropic-version", _FIRST_VERSION)
    body["anthropic_version"] = _NAMES_FOR_FIRST_VERSION[profile.claude_host] if version == _FIRST_VERSION else version
    betas = _known_betas(headers.pop("anthropic-beta", ""), context)
    if profile.claude_host == "bedrock":
        body.pop("stream", None)
        if betas:
            body["anthropic_beta"] = betas
    elif betas:
        headers["anthropic-beta"] = ",".join(betas)
    return True


def _known_betas(header: str, context: Context) -> list[str]:
    """A cloud refuses the whole request for one flag that it does not know. The profile's own flags are trusted."""
    profile = context.profile
    known = {*profile.betas, *_flags(profile.headers.get("anthropic-beta", ""))}
    asked = _flags(header)
    if unknown := [flag for flag in asked if flag not in known]:
        context.log.dropped("option.unsupported", "anthropic-beta", f"{profile.name} lacks {', '.join(unknown)}")
    return [flag for flag in asked if flag in known]


def _flags(header: str) -> list[str]:
    return header.replace(",", " ").split()
