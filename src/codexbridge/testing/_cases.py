"""Folders of captures: loading them, and recording into them."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._check import Kind, detect, kind_of
from ._oracles import ORACLES
from ._turns import Call, Part, Protocol, Reasoning, Refusal, Text, Turn, Usage
from ._wire import decode

if TYPE_CHECKING:
    import httpx2

_INDEX = "cases.toml"
_SUFFIXES = (".sse", ".json", ".ndjson", ".jsonl", ".html", ".eventstream", ".bin")
_NOTES = (".md", ".py", ".pyc")
_MEANING = ("reasoning", "text", "refusal", "calls", "ending", "usage")
_SECRET_NAME = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Case:
    """A capture and what is known about it. `protocol` is None for a wire format of a provider's own.

    `expected` is what a stream or reply says, and `mentions` are strings that must survive translation.
    `faults` names the conformance rules that the capture breaks.
    """

    name: str
    capture: bytes
    protocol: Protocol | None = None
    status: int = 200
    expected: Turn | None = None
    mentions: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    about: str = ""
    origin: str = ""

    @property
    def is_declared(self) -> bool:
        """Whether someone has stated what the capture means."""
        return self.expected is not None or bool(self.mentions)

    @property
    def kind(self) -> Kind:
        """Whether this is a stream, a reply or a request."""
        return kind_of(self.capture, self.protocol)

    def __repr__(self) -> str:
        return f"<Case {self.name}\n{decode(self.capture).strip()}\n>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would otherwise print the capture as one escaped line."""
        printer.text(repr(self))


def load_cases(folder: str | PathLike[str] | None = None) -> list[Case]:
    """The captures in and below `folder`, or the fixtures that come with codexbridge.

    A `cases.toml` beside the files may describe them. A folder with no capture raises FileNotFoundError, and a file
    of an unknown type raises ValueError, since a capture that is passed over would seem to have been tested.
    """
    root = _shipped() if folder is None else Path(folder)
    files = [path for path in sorted(root.rglob("*")) if path.is_file() and not _is_aside(path.relative_to(root))]
    paths = [path for path in files if path.suffix.lower() in _SUFFIXES]
    if unread := [path for path in files if path.suffix.lower() not in _SUFFIXES]:
        raise ValueError(f"{unread[0]} would not be read: move it, or end its name with one of {', '.join(_SUFFIXES)}")
    if not paths:
        raise FileNotFoundError(f"there is no {', '.join(_SUFFIXES)} capture in {root}")
    entries = {
        index.parent / name: entry
        for index in root.rglob(_INDEX)
        for name, entry in tomllib.loads(index.read_text("utf-8-sig")).items()
    }
    if absent := entries.keys() - set(paths):
        raise FileNotFoundError(f"{_INDEX} describes {min(absent)}, which is not there")
    return [_case(path.relative_to(root).as_posix(), path, entries.get(path, {})) for path in paths]


def record(response: "httpx2.Response", path: str | PathLike[str], *, secrets: Iterable[str] = ()) -> None:
    """Saves a response's body, streamed or not, as a capture.

    No header is saved. Where the body repeats a credential of the request, or one of `secrets`, that is blanked out.
    """
    request, capture = response.request, response.read()
    sent = [*request.headers.multi_items(), *request.url.params.multi_items()]
    credentials = [value.rpartition(" ")[2] for name, value in sent if _SECRET_NAME.search(name)]
    # A few characters are a placeholder for a key, and blanking them would damage the text.
    for secret in filter(None, [*secrets, *(value for value in credentials if len(value) >= 8)]):
        for spelling in (secret, secret.replace("/", "\\/")):
            capture = capture.replace(spelling.encode(), b"REDACTED")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(capture)


def _is_aside(path: Path) -> bool:
    return path.name == _INDEX or path.suffix.lower() in _NOTES or any(part.startswith(".") for part in path.parts)


def _shipped() -> Path:
    """The wheel holds the fixtures beside this file; an editable install finds them at the repository's root."""
    here = Path(__file__).parent
    return here / "fixtures" if (here / "fixtures").is_dir() else here.parents[2] / "fixtures"


def _case(name: str, path: Path, entry: dict[str, Any]) -> Case:
    capture = path.read_bytes()
    protocol = next((each for each in ORACLES if each == path.parent.name), None)
    with suppress(ValueError):
        protocol = protocol or detect(capture)[0]
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in entry.items() if key not in _MEANING
    }
    try:
        expected = _expected(entry) if entry.keys() & _MEANING else None
        return Case(name, capture, **{"protocol": protocol, "expected": expected, **fields})
    except TypeError as error:
        raise ValueError(f"the entry for {name} in {_INDEX} is wrong: {error}") from None


def _expected(entry: dict[str, Any]) -> Turn:
    kinds = {"reasoning": Reasoning, "text": Text, "refusal": Refusal}
    parts: list[Part] = [kind(entry[key]) for key, kind in kinds.items() if key in entry]
    parts += [Call(**call) for call in entry.get("calls", [])]
    return Turn(*parts, ending=entry.get("ending", "stop"), usage=Usage(**entry["usage"]) if "usage" in entry else None)
