"""`codexbridge run`."""

import argparse
import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import BridgeError
from .model_choice import ask_for_model
from .serve import add_upstream_flags, config_from

_DESCRIPTION = "Run a coding agent on any model, through a private gateway. What follows -- goes to the agent."
_SMALL_WINDOW_ADVICE = " An agent's own prompt may fill that: load the model with 32,768 or more."
_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT")
_PASSED_SIGNALS = (*_KEYBOARD_SIGNALS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("run", help="run a coding agent on any model", description=_DESCRIPTION)
    parser.add_argument("client", choices=["codex", "claude", "gemini", "opencode"])
    add_upstream_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..gateway import running
    from ..gateway._clients import KEY_VARIABLE, SMALL_WINDOW, Endpoint
    from .handover import CLIENTS

    client = next(client for client in CLIENTS if client.program == args.client)
    if (program := shutil.which(client.program)) is None:
        message = f"{client.program} is not on the PATH. Install it with: npm install -g {client.package}"
        raise BridgeError(message, code="bridge.client.missing")
    key = secrets.token_urlsafe()  # or any user of this machine could spend the upstream's key
    if args.upstream and not args.model:
        args.model, _ = ask_for_model(args)
    config = config_from(args, client_keys=[key])
    if (model := next(iter(config.relay.models), None)) is None:
        raise BridgeError("Every model's name is a pattern. Give the first one in full.", code="bridge.model.missing")
    with running(config) as url, TemporaryDirectory(prefix="codexbridge-") as folder:
        endpoint = Endpoint.of(config.relay, url, model, key)
        notice = f"codexbridge: running {client.program} on {model}, with a window of {endpoint.window:,} tokens."
        print(notice + (_SMALL_WINDOW_ADVICE if endpoint.window < SMALL_WINDOW else ""), file=sys.stderr)
        arguments, variables = client.hand_over(endpoint, Path(folder))
        environment = {**os.environ, **_without_proxy(), KEY_VARIABLE: key, **variables}
        return _run_to_end([program, *arguments, *args.passed_on], environment)


def _without_proxy() -> dict[str, str]:
    """A proxy could not reach the gateway."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {} if exempt == "*" else dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt or 'localhost'},127.0.0.1")


def _run_to_end(command: list[str], environment: dict[str, str]) -> int:
    """The program's exit status, as a shell would report it. Signals go to the program, which decides when to end."""
    process = subprocess.Popen(command, env=environment)

    def pass_on(number: int, frame: object) -> None:
        # A terminal signals both of us, and a second Ctrl-C means more to these clients than the first.
        if not (signal.Signals(number).name in _KEYBOARD_SIGNALS and _is_in_foreground()):
            process.send_signal(number)

    previous = {each: signal.signal(each, pass_on) for each in signal.Signals if each.name in _PASSED_SIGNALS}
    try:
        status = process.wait()
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
    return status if status >= 0 else 128 - status


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
