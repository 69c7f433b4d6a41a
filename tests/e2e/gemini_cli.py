"""The real Gemini CLI, run headless with a clean environment and a fresh home."""

import json
import os
import subprocess

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


class GeminiCli:
    """Gemini CLI in an empty `project`. `environment` holds its settings."""

    def __init__(self, program, folder):
        self.program, self.home, self.project = program, folder / "gemini-home", folder / "gemini-project"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        (self.home / ".gemini").mkdir(parents=True)
        (self.home / ".gemini" / "settings.json").write_text(json.dumps(SETTINGS))
        self.project.mkdir()

    def aim(self, url, model="scripted"):
        self.environment |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_MODEL": model}
        return self

    def run(self, prompt="Do it."):
        """Its final report, in which `response` is the answer and `error` is any failure."""
        assert self.environment["GOOGLE_GEMINI_BASE_URL"].startswith("http://127.0.0.1")
        done = subprocess.run(
            [self.program, "-p", prompt, "--output-format", "json", "--approval-mode", "yolo"],
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        # A failure's report follows the log on standard error.
        report = done.stdout.strip() or "{" + done.stderr.rpartition("\n{")[2]
        assert report.rstrip().endswith("}"), done.stderr
        return json.JSONDecoder().raw_decode(report)[0]
