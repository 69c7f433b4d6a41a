"""Gemini's own protocol."""

from ..base import Protocol

PROTOCOL = Protocol("gemini")
