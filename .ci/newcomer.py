"""Does the README's examples as a new user would: outside the checkout, on an installed copy."""

import os
import re
import subprocess
import sys
from pathlib import Path

from codexbridge.testing import ScriptedProvider, serve

examples = re.findall(r"^```python\n(.*?)^```", Path("README.md").read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
ask_the_route = """
def test_the_route_answers():
    from fastapi.testclient import TestClient

    assert "Hello." in TestClient(app).post("/v1/responses", json={"model": "m", "input": "Hi"}).text
"""
Path("test_readme.py").write_text("\n".join([*examples, ask_the_route]), encoding="utf-8")
with serve(ScriptedProvider(lambda request: "Hello.")) as url:
    # The suite's slowest check runs in the project's own tests.
    command = [sys.executable, "-m", "pytest", "-q", "-k", "not corruption", "test_readme.py"]
    sys.exit(subprocess.call(command, env={**os.environ, "PROVIDER_URL": f"{url}/v1"}))
