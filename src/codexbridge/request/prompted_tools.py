"""Tools for a model that has none: the prompt describes them."""

from .context import Context
from .model import Request


def prompt_tools(request: Request, context: Context) -> None:
    raise NotImplementedError
