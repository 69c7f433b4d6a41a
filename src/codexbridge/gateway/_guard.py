"""Who may spend the upstream's key."""

from collections.abc import Collection, Mapping
from hmac import compare_digest
from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def identify(shown: list[str], client_keys: Collection[str]) -> str | None:
    """The key that the client goes by, or None if it has none of `client_keys`."""
    if not client_keys:
        return shown[0] if shown else ""
    return next((key for key in client_keys for each in shown if compare_digest(each.encode(), key.encode())), None)


def is_local_program(headers: Mapping[str, str], peer: str | None) -> bool:
    """A web page can reach loopback too, but its browser adds `Origin`, or under DNS rebinding the page's `Host`."""
    host = headers.get("host", "")
    name = host if host.endswith("]") else host.rpartition(":")[0] or host
    return "origin" not in headers and is_loopback(name) and (not peer or is_loopback(peer))
