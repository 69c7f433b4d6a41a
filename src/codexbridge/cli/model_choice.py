"""Which model `run` and `probe` use when the user names none."""

import argparse
from typing import TYPE_CHECKING

from ..errors import BridgeError
from .serve import candidate_from

if TYPE_CHECKING:
    from ..providers import Profile


def ask_for_model(args: argparse.Namespace) -> "tuple[str, Profile]":
    """`--model`, or else the first that the server lists, and the profile with all that the server says of it."""
    from ..integrations._discovery import discover

    candidate, changes = candidate_from(args)
    key = candidate.api_key if isinstance(candidate.api_key, str) else None
    profile, listed = discover(candidate.profile, model=args.model, api_key=key, keep=changes)
    if args.model:
        model = args.model
    elif listed and profile.name != "openrouter":  # whose first model may cost any amount
        model = listed[0]
    elif profile.base_url.startswith("http:"):
        message = f"{profile.name} listed no model. Start the server, check --base-url, or name a model with --model."
        raise BridgeError(message, code="bridge.model.missing")
    else:
        raise BridgeError(f"Name one of {profile.name}'s models with --model.", code="bridge.model.missing")
    return model, profile.for_model(model)
