"""Google's Gemini API in its own protocol."""

from ..profile import Profile

GOOGLE: tuple[Profile, ...] = ()
