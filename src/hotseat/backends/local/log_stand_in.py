"""Rotates the logs of instances that have outlived `hotseat up`, until it is back or they end.

While `up` lives this is only a shell, which waits for the end of a pipe.
"""

import contextlib
import fcntl
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from hotseat.backends.local.logs import Rotator
from hotseat.backends.local.processes import Process
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.instances import Instance
from hotseat.model.values import from_json

_WAITING = 'exec 3<&0; { read -r dismissed <&3 || exec "$@" 3<&-; } &'


@contextlib.contextmanager
def standing_by(folder: StateFolder) -> Iterator[None]:
    """It takes over unless the block ends without an error."""
    theirs, ours = os.pipe()
    try:
        command = [sys.executable, "-P", "-m", __name__, str(folder.root.resolve())]
        subprocess.run(
            ["/bin/sh", "-c", _WAITING, "hotseat-log-stand-in", *command],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name.startswith("PYTHON")},
            start_new_session=True,
        )
        yield
        os.write(ours, b"\n")
    finally:
        os.close(ours)
        os.close(theirs)


def _recorded(folder: StateFolder) -> list[Process]:
    with contextlib.closing(sqlite3.connect(f"{folder.database.as_uri()}?mode=ro", uri=True)) as db:
        rows = db.execute("SELECT process_started, body FROM instances").fetchall()
    return [Process(pid, mark) for mark, body in rows if (pid := from_json(body, Instance).pid)]


def _stand_in(folder: StateFolder) -> None:
    processes, rotator = _recorded(folder), Rotator()
    # One that stood in for an earlier `up` may have missed this one's short life.
    fcntl.flock(os.open(folder.logs, os.O_RDONLY), fcntl.LOCK_EX)
    while folder.logs.exists() and not folder.running() and any(p.alive for p in processes):
        time.sleep(rotator.sweep(folder.logs.glob("*/*.log")))


if __name__ == "__main__":
    _stand_in(StateFolder(Path(sys.argv[1])))
