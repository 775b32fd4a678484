"""The processes of a PID namespace that the run has made. No other can be named through this."""

import contextlib
import os
import signal
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    folder: Path
    name: str
    parent: int
    started: str

    @property
    def pid(self):
        return int(self.folder.name)

    @property
    def tenant(self):
        """Of a witness."""
        return self.name[1:] if self.name.startswith("=") else None

    @property
    def alive(self):
        now = _read(self.folder)
        return now is not None and now.started == self.started

    def words(self, file):
        """Of `cmdline` or `environ`."""
        with contextlib.suppress(OSError):
            return (self.folder / file).read_text().split("\0")
        return []

    def send(self, number):
        """Nothing happens if it has ended."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            handle = os.open(self.folder, os.O_DIRECTORY)
            try:
                if self.alive:
                    signal.pidfd_send_signal(handle, number)
            finally:
                os.close(handle)


def table(proc):
    found = (_read(proc / name) for name in os.listdir(proc) if name.isdecimal())
    return [process for process in found if process]


@contextlib.contextmanager
def paused(processes):
    for process in processes:
        process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send(signal.SIGCONT)


def kill(processes, number=signal.SIGKILL):
    for process in processes:
        process.send(number)


def some(random, things):
    """At least one, and perhaps all."""
    return random.sample(things, random.randint(1, len(things))) if things else []


def _read(folder):
    try:
        head, _, rest = (folder / "stat").read_text().rpartition(")")
    except (FileNotFoundError, ProcessLookupError):
        return None
    fields = rest.split()
    if fields[0] in "ZX":
        return None
    return Process(folder, head.partition("(")[2], int(fields[1]), fields[19])
