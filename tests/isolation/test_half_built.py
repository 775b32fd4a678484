"""Between its fork and its go-ahead, bubblewrap's child waits for a parent that may die."""

import contextlib
import os
import shutil
import signal

import psutil
import pytest

from harness import alive, until
from harness.jails import inmates, jail_env

# Without `--help`, no option is chosen that `--userns-block-fd` rules out.
HELD_BEFORE_THE_GO_AHEAD = """#!/bin/bash
case $1 in
  --help) ;;
  --args) exec {bwrap} --userns-block-fd 200 "$@" 200<>{fifo} ;;
  *) exec {bwrap} "$@" ;;
esac
"""


def kill_the_warden(server, warden):
    server.kill(warden)


def stop_up(server, _):
    assert server.stop() == 0


def kill_both_and_restart(server, warden):
    server.stop(signal.SIGKILL)
    server.kill(warden)
    server.start()


def install_held_bwrap(folder):
    os.mkfifo(fifo := folder / "silent")
    real = shutil.which("bwrap", path=jail_env()["PATH"])
    (folder / "bwrap").write_text(HELD_BEFORE_THE_GO_AHEAD.format(bwrap=real, fifo=fifo))
    (folder / "bwrap").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{jail_env()['PATH']}"}


@pytest.mark.parametrize("end", [kill_the_warden, stop_up, kill_both_and_restart])
def test_nothing_is_left_of_a_jail_whose_warden_ends_while_it_is_built(up, tmp_path, end):
    pool, _ = inmates("python", warm={"min": 1})
    server = up(pool, env=install_held_bwrap(tmp_path))
    [warden] = until(lambda: [i["pid"] for i in server.items("instances") if i["pid"]])
    until(lambda: len(psutil.Process(warden).children(recursive=True)) == 2)
    bwraps = psutil.Process(warden).children(recursive=True)
    (tmp_path / "bwrap").unlink()  # So that no later jail is held.
    try:
        end(server, warden)
        until(lambda: not any(alive(process.pid) for process in bwraps))
    finally:
        for process in bwraps:
            with contextlib.suppress(psutil.Error):
                process.kill()
