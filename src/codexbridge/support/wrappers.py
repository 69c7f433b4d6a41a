"""Some gateways put a whole reply inside an object of their own, such as `{"success": true, "data": ...}`."""

import msgspec

_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_WRAPPING_KEYS = ("data", "result", "response")


def unwrapped(body: bytes, key: str) -> bytes | None:
    """The object with this key that `body` wraps, unless the wrapper reports a failure."""
    outer = _members(body)
    if outer.get("success") == b"false" or outer.get("error", b"null") != b"null":
        return None
    return next((outer[name] for name in _WRAPPING_KEYS if key in _members(outer.get(name, b""))), None)


def _members(data: bytes) -> dict[str, bytes]:
    try:
        return {name: bytes(value) for name, value in _MEMBERS.decode(data).items()}
    except ValueError:
        return {}
