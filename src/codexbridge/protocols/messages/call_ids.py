"""A provider's call id, in a form that Anthropic accepts should the client later take its history there."""

import re

from ...request.envelope import ID_MARK

_PREFIX = f"toolu_{ID_MARK}x"
LEGAL_ID = r"[A-Za-z0-9_-]+"
_is_legal = re.compile(LEGAL_ID).fullmatch


def client_id(given: str) -> str:
    return given if _is_legal(given) else _PREFIX + given.encode(errors="replace").hex()


def provider_id(given: str) -> str:
    if not given.startswith(_PREFIX):
        return given
    try:
        return bytes.fromhex(given.removeprefix(_PREFIX)).decode()
    except ValueError:
        return given
