"""The `codexbridge` command. Each subcommand is a module with `add_parser`."""

import argparse
import sys
from collections.abc import Sequence

from ..errors import BridgeError
from . import catalogue, check, providers, serve, translate

_COMMANDS = (serve, translate, providers, check, catalogue)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="codexbridge", description="Translate among Responses, Chat and Messages.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add_parser(commands)
    args = parser.parse_args(argv)
    try:
        return int(args.run(args))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.stdout = None
        return 0
    except (BridgeError, OSError, ModuleNotFoundError) as error:
        print(f"codexbridge: {error}", file=sys.stderr)
        return 2
