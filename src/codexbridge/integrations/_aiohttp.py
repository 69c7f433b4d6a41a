"""Sends with aiohttp, which costs a third of httpx's CPU."""

import os
import ssl
from collections.abc import AsyncIterator
from copy import copy
from functools import lru_cache
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ..support.extras import needs
from ._call import CONNECT_SECONDS, ERROR_BYTES, HttpCall
from ._links import AsyncLink, Link

with needs("gateway"):
    import aiohttp

_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=60, sock_connect=CONNECT_SECONDS)
_LONGEST_HEADER = 1 << 16


async def _note_reuse(session: aiohttp.ClientSession, context: SimpleNamespace, details: object) -> None:
    context.trace_request_ctx["call"].reuses_connection = True


_REUSE_WATCH = aiohttp.TraceConfig()
_REUSE_WATCH.on_connection_reuseconn.append(_note_reuse)
_REUSE_WATCH.freeze()


class OwnSession:
    """A client for a server that has none. It opens on first use, on the loop that is running then."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._tls = _system_trust()
        # aiohttp's own reading of the proxy variables takes two threads for each request, and applies ~/.netrc.
        self._proxy_for = lru_cache(256)(_proxy_for)

    def send_call(self, call: HttpCall) -> Link:
        if self._session is None:
            # A stream holds its connection to the end, so a cap on those would cap streams.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
                cookie_jar=aiohttp.DummyCookieJar(),
                trace_configs=[_REUSE_WATCH],
            )
        scheme, host = urlsplit(call.url)[:2]
        return AsyncLink(_chunks(self._session, call, self._proxy_for(scheme, host)))

    async def aclose(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()


def send_lent(session: aiohttp.ClientSession, call: HttpCall) -> Link:
    async def chunks() -> AsyncIterator[bytes]:
        # A cookie that one user's reply sets must not go out with another's request. aiohttp has no option for that
        # on one request, and a new session would lose the host's proxy and middleware.
        twin = copy(session)
        twin._cookie_jar, twin._trace_configs = aiohttp.DummyCookieJar(), [*session.trace_configs, _REUSE_WATCH]
        try:
            async for chunk in _chunks(twin, call, None):
                yield chunk
        finally:
            twin.detach()

    return AsyncLink(chunks())


async def _chunks(session: aiohttp.ClientSession, call: HttpCall, proxy: str | None) -> AsyncIterator[bytes]:
    body = bytearray()
    while True:
        try:
            async with session.request(
                "POST",
                call.url,
                headers=call.headers,
                data=call.body,
                proxy=proxy,
                timeout=_TIMEOUT,
                allow_redirects=False,  # one would take the key along
                raise_for_status=False,
                auto_decompress=True,
                max_field_size=_LONGEST_HEADER,
                trace_request_ctx={"call": call},
            ) as response:
                read = response.content.readany
                if call.answered(response.status, response.headers.items()):
                    while chunk := await read():
                        yield chunk
                    return
                while len(body) <= ERROR_BYTES and (chunk := await read()):
                    body += chunk
        except Exception as fault:
            call.raise_unless_stale(fault)
        else:
            raise call.refusal(bytes(body))


def _system_trust() -> ssl.SSLContext:
    """As httpx2 has it: the certificates that the environment names, or else the system's."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()
    with needs("gateway"):
        import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _proxy_for(scheme: str, host: str) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
