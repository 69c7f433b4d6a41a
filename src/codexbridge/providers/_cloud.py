"""Models on Azure, Bedrock and Vertex."""

from ..profile import Profile

CLOUD: tuple[Profile, ...] = ()
