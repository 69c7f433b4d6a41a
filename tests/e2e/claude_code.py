"""The real Claude Code, run headless with a clean environment and a fresh home."""

import json
import os
import subprocess

QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1"}


class ClaudeCode:
    """Claude Code in an empty `project`. `environment` holds its settings."""

    def __init__(self, program, folder):
        self.program, self.home, self.project = program, folder / "claude-home", folder / "claude-project"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "ANTHROPIC_API_KEY": "dummy", **QUIET}
        self.home.mkdir()
        self.project.mkdir()

    def aim(self, url, model="scripted"):
        self.environment |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_MODEL": model}
        return self

    def run(self, prompt="Do it.", tools="Bash,Write,Read"):
        """Its final report, in which `result` is the answer."""
        assert self.environment["ANTHROPIC_BASE_URL"].startswith("http://127.0.0.1")
        done = subprocess.run(
            [self.program, "-p", prompt, "--output-format", "json", "--allowedTools", tools],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.stdout.strip(), done.stderr
        return json.loads(done.stdout)
