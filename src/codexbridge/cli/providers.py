"""`codexbridge providers`."""

import argparse

from ..providers import PROFILES


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    commands.add_parser("providers", help="list the built-in profiles").set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    print(f"{'NAME':18}{'PROTOCOL':11}{'KEY VARIABLE':22}BASE URL")
    for profile in PROFILES.values():
        print(f"{profile.name:18}{profile.protocol:11}{profile.key_variable or '-':22}{profile.base_url or '-'}")
    return 0
