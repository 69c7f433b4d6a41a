"""Runs the gateway as a program."""

import asyncio
import logging
import socket
from contextlib import closing, suppress
from shlex import quote

from ..support.codec import dumps_text
from ..support.extras import needs
from ._app import Gateway
from ._config import Config
from ._observer import log

with needs("gateway"):
    import uvicorn


def run(config: Config) -> None:
    gateway = Gateway(config.relay, client_keys=config.client_keys)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    server = uvicorn.Config(
        gateway,
        log_level="warning",
        access_log=False,
        http="h11",  # where httptools is installed, it takes headers of any size and loses a body sent with `Upgrade`
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=config.shutdown_seconds,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    address = config.host.strip("[]"), config.port
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    with socket.create_server(address, family=family, backlog=server.backlog) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small frame waits for an ACK
        print(_settings(_url(*listener.getsockname()[:2]), config), flush=True)
        with closing(config.relay.conversations.store), suppress(KeyboardInterrupt):
            uvicorn.Server(server).run([listener])


def _url(address: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_news(record: logging.LogRecord) -> bool:
    """Streams that are ended at shutdown, and upgrades that get a 426, are both meant to be."""
    cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return not (cancelled or str(record.msg).startswith(("Unsupported upgrade", "No supported WebSocket")))


def _settings(url: str, config: Config) -> str:
    model, keyed = next(iter(config.relay.models), None), bool(config.client_keys)
    router = config.relay._router
    window = router.context_window(model or next(iter(router.routes)))
    # Codex fetches the catalogue only for a provider that has a key.
    key = 'env_key = "CODEXBRIDGE_KEY"  # which holds a client key' if keyed else 'experimental_bearer_token = "unused"'
    lines = [
        f"codexbridge is serving {url}",
        "",
        "# Codex: at the top of ~/.codex/config.toml",
        f"model = {dumps_text(model)}" if model else '# model = "the upstream\'s name for its model"',
        'model_provider = "codexbridge"',
        'model_providers.codexbridge.name = "codexbridge"',
        f'model_providers.codexbridge.base_url = "{url}/v1"',
        *([f'model_providers.codexbridge.model_catalog_url = "{url}/v1/models"'] if model else []),
        f"model_providers.codexbridge.{key}",
        "",
        "# Claude Code: in the shell",
        f"export ANTHROPIC_BASE_URL={quote(url)}",
        "export ANTHROPIC_AUTH_TOKEN=" + ('"$CODEXBRIDGE_KEY"' if keyed else "unused"),
        f"export ANTHROPIC_MODEL={quote(model)}" if model else "# export ANTHROPIC_MODEL=...",
        f"export CLAUDE_CODE_MAX_CONTEXT_TOKENS={window}" if window else "# export CLAUDE_CODE_MAX_CONTEXT_TOKENS=...",
    ]
    return "\n".join(lines)
