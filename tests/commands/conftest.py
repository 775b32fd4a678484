import contextlib
import functools
import os
import subprocess
import sys
from unittest import mock

import pytest
from click.testing import CliRunner

from harness.server import HOTSEAT
from hotseat.cli.main import main


def _cli_in_this_process(project, *arguments, stdin=None, status=0, env=None):
    with (
        contextlib.chdir(project.folder),
        mock.patch.dict(os.environ, project.env | (env or {}), clear=True),
        mock.patch.object(sys, "argv", ["hotseat", *arguments]),
        CliRunner().isolation(input=stdin) as streams,
    ):
        with pytest.raises(SystemExit) as ended:
            main()
        stdout, stderr = (stream.getvalue().decode() for stream in streams[:2])
    assert ended.value.code == status, stdout + stderr
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


@pytest.fixture(scope="module")
def quick_up(module_up):
    """`module_up`, but its client commands do not each pay for starting an interpreter."""

    def make(*resources):
        server = module_up(*resources)
        server.cli = functools.partial(_cli_in_this_process, server)
        return server

    return make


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
                env=project.env | {"PYTHONUNBUFFERED": ""},
                text=True,
                **streams | settings,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
