"""Profiles: what each provider accepts."""

from ..profile import Profile
from .builtin import PROFILES, get_profile

__all__ = ["PROFILES", "Profile", "get_profile"]
