"""How each coding agent takes settings for one run, so that the user's own files stay as they are."""

import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from ..catalogue import build_catalogue, catalogue_entry
from ..errors import BridgeError
from ..gateway import _clients
from ..gateway._clients import Endpoint
from ..request.paths import merge
from ..support.codec import Json

_Handover: TypeAlias = tuple[list[str], dict[str, str]]  # arguments, and environment variables
# Any of these would make Claude Code call another server, or send the user's real key to ours.
_CLAUDE_OVERRIDES = (
    "ANTHROPIC_API_KEY",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
)
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def _to_codex(endpoint: Endpoint, folder: Path) -> _Handover:
    settings = _clients.codex_settings(endpoint).file
    # Codex would keep a fetched catalogue among the user's files.
    del settings["model_providers"]["codexbridge"]["model_catalog_url"]
    entry = catalogue_entry(endpoint.model, endpoint.profile, context_window=endpoint.window)
    settings["model_catalog_json"] = _write(folder / "models.json", build_catalogue([entry]))
    return [word for line in _clients.toml_lines(settings) for word in ("-c", line)], {}


def _to_claude(endpoint: Endpoint, folder: Path) -> _Handover:
    variables = dict.fromkeys(_CLAUDE_OVERRIDES, "") | _clients.claude_settings(endpoint).variables
    # The `env` of the user's settings.json outranks the environment, and this flag outranks both.
    return ["--settings", _write(folder / "settings.json", {"env": variables})], variables


def _to_gemini(endpoint: Endpoint, folder: Path) -> _Handover:
    """It takes settings only from its home. So it gets a home of links to the user's files, with other settings."""
    variables, ours = _clients.gemini_settings(endpoint)
    # A project's settings outrank these. If they sign in to Google, it must stop rather than send the work there.
    ours["security"]["auth"]["enforcedType"] = ours["security"]["auth"]["selectedType"]
    stand_in = folder / ".gemini"
    stand_in.mkdir()
    settings: Json = {}
    for entry in _gemini_home().glob("*"):
        if entry.name == "settings.json":
            settings = _read_commented_json(entry)
        else:
            (stand_in / entry.name).symlink_to(entry)
    merge(settings, ours)
    _write(stand_in / "settings.json", settings)
    return [], variables | {"GEMINI_CLI_HOME": str(folder)}


def _keep_geminis_files(folder: Path) -> None:
    """What it saved beside the links, such as a first session or a memory, goes where it would have saved it."""
    for entry in (folder / ".gemini").iterdir():
        if not (entry.is_symlink() or entry.name.startswith("settings.json")):
            _gemini_home().mkdir(parents=True, exist_ok=True)
            if entry.is_dir():
                shutil.copytree(entry, _gemini_home() / entry.name, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(entry, _gemini_home())


def _gemini_home() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini").absolute()


def _to_opencode(endpoint: Endpoint, folder: Path) -> _Handover:
    return [], {"OPENCODE_CONFIG_CONTENT": _clients.json_text(_clients.opencode_settings(endpoint).file)}


def _write(path: Path, content: Json) -> str:
    path.write_text(json.dumps(content))
    return str(path)


def _read_commented_json(path: Path) -> Json:
    try:
        return {**json.loads(_STRING_OR_COMMENT.sub(r"\1", path.read_text("utf-8-sig")))}
    except (ValueError, TypeError) as error:
        message = f"{path} is not a JSON object ({error}). Mend it, or move it away."
        raise BridgeError(message, code="bridge.client.settings") from None


class Client(NamedTuple):
    package: str
    hand_over: Callable[[Endpoint, Path], _Handover]
    wind_up: Callable[[Path], None] = lambda folder: None
    needs_repair: bool = False  # it speaks the protocol of most open models' servers, whose replies would go unmended


CLIENTS = {
    "codex": Client("@openai/codex", _to_codex),
    "claude": Client("@anthropic-ai/claude-code", _to_claude),
    "gemini": Client("@google/gemini-cli", _to_gemini, _keep_geminis_files),
    "opencode": Client("opencode-ai", _to_opencode, needs_repair=True),
}
