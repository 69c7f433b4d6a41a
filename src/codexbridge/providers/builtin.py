"""The built-in profiles. `sources` says where each quirk was documented or reported."""

from collections.abc import Mapping
from types import MappingProxyType

from ..errors import BridgeError
from ..profile import Profile
from ._anthropic import ANTHROPIC
from ._cloud import CLOUD
from ._google import GOOGLE
from ._hosted import HOSTED
from ._local import LOCAL
from ._openai import OPENAI
from ._shared import CHAT, MESSAGES, RESPONSES

_ALL = (CHAT, RESPONSES, MESSAGES, *OPENAI, ANTHROPIC, *GOOGLE, *HOSTED, *CLOUD, *LOCAL)
PROFILES: Mapping[str, Profile] = MappingProxyType({profile.name: profile for profile in _ALL})
"""The built-in profiles by name."""
_OTHER_NAMES = {
    "glm": "zhipu",
    "zai": "zhipu",
    "kimi": "moonshot",
    "mimo": "xiaomi",
    "claude": "anthropic",
    "grok": "xai",
}


def get_profile(name: str) -> Profile:
    """The built-in profile of that name, in any letter case. An unknown name raises `BridgeError` with the nearest."""
    if profile := PROFILES.get(name) or PROFILES.get(name.strip().lower()):
        return profile
    from difflib import get_close_matches

    wanted = name.strip().lower()
    close = [known for known in PROFILES if wanted in known] or get_close_matches(
        wanted, [*PROFILES, *_OTHER_NAMES], 3, 0.5
    )
    nearest = dict.fromkeys(_OTHER_NAMES.get(each, each) for each in close)
    advice = f"Did you mean {' or '.join(nearest)}?" if nearest else f"The names are {', '.join(PROFILES)}."
    raise BridgeError(f"No provider is named {name!r}. {advice}", code="bridge.profile.unknown")


def as_profile(upstream: Profile | str) -> Profile:
    return get_profile(upstream) if isinstance(upstream, str) else upstream
