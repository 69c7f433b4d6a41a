"""Folders of captures: loading them, and recording into them."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ._check import Kind, detect, kind_of
from ._oracles import ORACLES
from ._turns import Call, Ending, Part, Protocol, Reasoning, Refusal, Text, Turn, Usage
from ._wire import decode

if TYPE_CHECKING:
    import httpx2

_INDEX = "cases.toml"
_SUFFIXES = (".sse", ".json", ".ndjson", ".jsonl", ".html", ".eventstream", ".aws-eventstream", ".bin")
_NOTES = (".md", ".py", ".pyc")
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
    def kind(self) -> Kind:
        """Whether this is a stream, a reply or a request."""
        return kind_of(self.capture, self.protocol)

    def __repr__(self) -> str:
        return f"<Case {self.name}\n{decode(self.capture).strip()}\n>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would otherwise print the capture as one escaped line."""
        printer.text(repr(self))


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    """One table of `cases.toml`."""

    reasoning: str | None = None
    text: str | None = None
    refusal: str | None = None
    calls: list[dict[str, Any]] | None = None
    ending: Ending | None = None
    usage: dict[str, int] | None = None
    protocol: str | None = None
    status: int = 200
    mentions: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    about: str = ""
    origin: str = ""

    def __post_init__(self) -> None:
        if self.protocol not in (None, *ORACLES):
            raise ValueError(f"the protocol is one of {', '.join(ORACLES)}")

    def expected(self) -> Turn | None:
        words = {Reasoning: self.reasoning, Text: self.text, Refusal: self.refusal}
        if all(value is None for value in (*words.values(), self.calls, self.ending, self.usage)):
            return None
        parts: list[Part] = [kind(text) for kind, text in words.items() if text is not None]
        parts += [Call(**call) for call in self.calls or ()]
        return Turn(*parts, ending=self.ending or "stop", usage=Usage(**self.usage) if self.usage else None)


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
    entries = {index.parent / name: entry for index in root.rglob(_INDEX) for name, entry in _tables(index).items()}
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


def _tables(index: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(index.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{index} is not valid TOML: {error}") from None


def _case(name: str, path: Path, table: object) -> Case:
    try:
        entry = msgspec.convert(table, _Entry)
        expected = entry.expected()
    except (TypeError, msgspec.ValidationError) as error:
        raise ValueError(f"the entry for {name} in {_INDEX} is wrong: {error}") from None
    capture = path.read_bytes()
    protocol = entry.protocol or (path.parent.name if path.parent.name in ORACLES else None)
    with suppress(ValueError):
        protocol = protocol or detect(capture)[0]
    return Case(
        name, capture, protocol, entry.status, expected, entry.mentions, entry.faults, entry.about, entry.origin
    )
