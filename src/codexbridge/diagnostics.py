"""The account of what a translation dropped or changed."""

from typing import Literal

from msgspec import Struct

Action = Literal["dropped", "degraded", "repaired"]


class Diagnostic(Struct, frozen=True):
    """One thing that did not cross as it was. `dropped` and `degraded` lose something; `repaired` does not."""

    code: str
    path: str
    action: Action
    message: str

    def __str__(self) -> str:
        return f"{self.action} {self.path}: {self.message} [{self.code}]"


class Diagnostics(dict[Diagnostic, None]):
    """An ordered set, so that a loss repeated in every chunk is told once."""

    __slots__ = ()

    def dropped(self, code: str, path: str, message: str) -> None:
        self[Diagnostic(code, path, "dropped", message)] = None

    def degraded(self, code: str, path: str, message: str) -> None:
        self[Diagnostic(code, path, "degraded", message)] = None

    def repaired(self, code: str, path: str, message: str) -> None:
        self[Diagnostic(code, path, "repaired", message)] = None
