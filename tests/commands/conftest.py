import subprocess

import pytest

from harness.server import HOTSEAT


@pytest.fixture
def spawn():
    """`spawn(project, "logs", "-f", ...)` runs a command in the background, until the test ends."""
    started = []

    def start(project, *arguments, **settings):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        started.append(
            subprocess.Popen(
                [*HOTSEAT, *arguments],
                cwd=project.folder,
                env=project.env,
                text=True,
                **streams | settings,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
