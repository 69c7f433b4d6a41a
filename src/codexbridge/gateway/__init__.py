"""A small gateway, as an ASGI app. It needs the `gateway` extra."""

from ._app import Gateway
from ._config import Config, load_config

__all__ = ["Config", "Gateway", "load_config"]
