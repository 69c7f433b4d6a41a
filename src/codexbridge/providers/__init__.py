"""Profiles: what each provider accepts."""

from .builtin import PROFILES, get_profile
from .profile import Profile

__all__ = ["PROFILES", "Profile", "get_profile"]
