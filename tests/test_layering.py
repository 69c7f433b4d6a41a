"""Imports run one way, and the core does no I/O."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import codexbridge

ROOT = Path(codexbridge.__file__).parent
# A module may import its own layer and those before it.
LAYERS = [
    "errors extras limits diagnostics codec sse upstream_errors",
    "providers",
    "request stream",
    "protocols",
    "types intake outbound exchange bridge response_machine catalogue tokens __init__",
    "store testing",
    "integrations",
    "gateway",
    "cli __main__",
]
LAYER_OF = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
CORE = LAYER_OF["bridge"]
IO_MODULES = {
    *("anyio", "asyncio", "concurrent", "http", "httpx", "httpx2", "io", "logging", "multiprocessing", "os"),
    *("pathlib", "redis", "select", "selectors", "shutil", "socket", "sqlite3", "ssl", "starlette", "subprocess"),
    *("sys", "tempfile", "threading", "uvicorn"),
}
MODULES = {path.relative_to(ROOT).with_suffix("").parts: path for path in sorted(ROOT.rglob("*.py"))}


def imports(parts):
    package = ".".join(["codexbridge", *parts[:-1]])
    for node in ast.walk(ast.parse(MODULES[parts].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("parts", MODULES, ids="/".join)
def test_a_module_imports_only_what_its_layer_may(parts):
    rank = LAYER_OF[parts[0]]
    for name in imports(parts):
        if name[0] == "codexbridge":
            assert LAYER_OF.get(name[1], CORE) <= rank, name
        if rank <= CORE:
            assert name[0] not in IO_MODULES and name[:2] != ["urllib", "request"], name
        if parts[0] == "protocols" and len(parts) > 2 and name[:2] == ["codexbridge", "protocols"]:
            assert name[2] in (parts[1], "protocol", "openai"), "no protocol imports another"


def test_a_translation_loads_no_network_module_and_no_extra():
    program = (
        "import sys, codexbridge;"
        "codexbridge.Bridge('responses', 'deepseek').begin({'model': 'm', 'input': 'Hi.'}).stream().close();"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"socket", "asyncio", "ssl", "sqlite3", "httpx2", "starlette", "jsonschema", "pydantic_core"}
