"""`codexbridge providers`."""

import argparse

from ..providers import PROFILES


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    commands.add_parser("providers", help="list the built-in profiles").set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    rows = [("NAME", "PROTOCOL", "KEY VARIABLE", "BASE URL")]
    rows += [(each.name, each.protocol, each.key_variable or "-", each.base_url or "-") for each in PROFILES.values()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return 0
