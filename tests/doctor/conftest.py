import json
import subprocess

import pytest

from harness.server import HOTSEAT


class Report:
    """What `hotseat doctor -o json` said."""

    def __init__(self, done):
        assert done.returncode in (0, 1), done.stderr
        assert not done.stderr
        self.text, self.json = done.stdout, json.loads(done.stdout)
        self.checks = {check["name"]: check for check in self.json["checks"]}
        self.outcomes = {name: check["outcome"] for name, check in self.checks.items()}
        self.failed = {c["name"] for c in self.json["checks"] if c["outcome"] == "Failed"}
        self.findings = self.json["findings"]
        problems = [finding for finding in self.findings if finding["severity"] == "Problem"]
        assert done.returncode == bool(self.failed or problems) == (not self.json["ok"])
        assert all(self.checks[name]["cure"] for name in self.failed)

    def said(self, name):
        checks = [check for check in self.json["checks"] if check["name"] == name]
        return "\n".join(f"{check['summary']}\n{check['cure']}" for check in checks)


@pytest.fixture(scope="session")
def doctor():
    """`doctor(project)` runs in its folder, with its environment. `under` is a command before."""

    def run(project, *arguments, env=None, under=()):
        command = [*under, *HOTSEAT, "doctor", "-o", "json", *arguments]
        done = subprocess.run(
            list(map(str, command)),
            cwd=project.folder,
            env=project.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=120,
        )
        return Report(done)

    return run
