"""Who may spend the upstream's key."""

from collections.abc import Collection, Mapping
from hmac import compare_digest
from ipaddress import ip_address

from ..errors import RequestError
from ..integrations._call import keys_in


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def identify(headers: Mapping[str, str], client_keys: Collection[str]) -> str | None:
    """The key that the client goes by, or None if it has none of `client_keys`."""
    shown = keys_in(headers)
    if not client_keys:
        return shown[0] if shown else ""
    return next((key for key in client_keys for each in shown if compare_digest(each.encode(), key.encode())), None)


def require_local_program(headers: Mapping[str, str], peer: str | None) -> None:
    """A web page can reach loopback too, but its browser adds `Origin`, or under DNS rebinding the page's `Host`."""
    host = headers.get("host", "")
    name = host if host.endswith("]") else host.rpartition(":")[0] or host
    if "origin" in headers or not is_loopback(name) or (peer and not is_loopback(peer)):
        message = "Without client keys, only programs on this machine that call it by a loopback name are served."
        raise RequestError(message, code="forbidden", status=403)


def require_json(headers: Mapping[str, str], path: str) -> None:
    """A page's form can post the other types without asking first."""
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "application/json" and not (kind == "multipart/form-data" and path.endswith("/images/edits")):
        raise RequestError("The content type must be application/json.", code="unsupported_media_type", status=415)
