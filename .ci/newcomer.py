"""Does the README's three jobs as a new user would: outside the checkout, on an installed copy."""

import re
import subprocess
import sys
from pathlib import Path

examples = re.findall(r"^```python\n(.*?)^```", Path("README.md").read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
ask_the_route = """
def test_the_route_answers():
    from fastapi.testclient import TestClient

    global http
    http = httpx2.AsyncClient(transport=ScriptedProvider(["Hello."]).transport)
    assert "Hello." in TestClient(app).post("/v1/responses", json={"model": "m", "input": "Hi"}).text
"""
Path("test_readme.py").write_text("\n".join([*examples, ask_the_route]), encoding="utf-8")
sys.exit(subprocess.call([sys.executable, "-m", "pytest", "-q", "test_readme.py"]))
