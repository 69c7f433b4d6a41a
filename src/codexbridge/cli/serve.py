"""`codexbridge serve`."""

import argparse

from ..errors import BridgeError


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("serve", help="run the gateway")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--upstream", metavar="NAME", help="the profile that serves every model")
    source.add_argument("--config", metavar="FILE", help="a TOML file of models and their upstreams")
    parser.add_argument("--base-url", metavar="URL", help="with --upstream: in place of the profile's")
    parser.add_argument("--model", help="with --upstream: the model to use, whichever the client names")
    parser.add_argument("--context-window", type=int, metavar="TOKENS", help="with --upstream: the model's window")
    parser.add_argument("--key-variable", metavar="NAME", help="with --upstream: the variable that holds its key")
    parser.add_argument("--host", help="default: 127.0.0.1; any other needs CODEXBRIDGE_CLIENT_KEYS")
    parser.add_argument("--port", type=int, help="default: 4141; 0 picks a free one")
    parser.add_argument("--store", help="for previous_response_id: memory (default), sqlite:FILE or a redis:// URL")
    parser.set_defaults(run=run, refuse=parser.error)


def run(args: argparse.Namespace) -> int:
    from ..gateway import _server, load_config

    def given(names: str) -> dict[str, object]:
        return {name: value for name in names.split() if (value := getattr(args, name)) is not None}

    overrides, candidate = given("host port store"), given("upstream base_url model context_window key_variable")
    if args.upstream:
        overrides["models"] = {args.model or "*": candidate, "*": candidate}
    elif candidate:
        args.refuse(f"--{next(iter(candidate)).replace('_', '-')} goes with --upstream, not with --config")
    try:
        config = load_config(args.config, **overrides)
    except BridgeError as error:
        if args.upstream and error.path:  # with no file, the key at fault came from a flag
            flag = "--" + error.path.rpartition(".")[2].replace("_", "-")
            error.args = (error.message.replace(error.path, flag, 1),)
        raise
    _server.run(config)
    return 0
