"""Starting, watching and always stopping the processes of a benchmark."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from benchmarks.errors import CannotMeasure

HOST = "127.0.0.1"
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_WAIT_SECONDS = 60
_STOP_SECONDS = 15

T = TypeVar("T")


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")[-4000:]

    def until(
        self,
        what: str,
        condition: Callable[[], T | None],
        pause: float = 0.01,
        seconds: int = _WAIT_SECONDS,
    ) -> T:
        """The first true value of `condition()`, so long as this process lives."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            if self.process.poll() is not None:
                raise CannotMeasure(f"{self.name} ended before {what}:\n{self.output}")
            if time.monotonic() > deadline:
                raise CannotMeasure(f"{self.name}: waited {seconds} s for {what}:\n{self.output}")
            time.sleep(pause)
        return value


@contextlib.contextmanager
def running(
    name: str, command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None
) -> Iterator[Child]:
    """In a session of its own, so that Ctrl-C reaches it only through here, in order."""
    log = folder / f"{name}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=clean_env() | dict(env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield Child(name, process, log)
    finally:
        with uninterrupted():
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, INTERRUPTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def clean_env() -> dict[str, str]:
    """Without the variables that would reconfigure a server, or point it at another."""
    settings = ("HOTSEAT_", "NOTIFY_", "TRAEFIK_", "UVICORN_", "WEB_CONCURRENCY", "NGINX")
    return {name: value for name, value in os.environ.items() if not name.startswith(settings)}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """User and system time so far, of all threads. /proc has it only in steps of 10 ms."""
    # What clock_getcpuclockid(3) gives for a pid, which Python does not wrap.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def split_cores() -> tuple[set[int], set[int]]:
    """One core for what is measured, and the others for the load and the backends."""
    *others, last = sorted(os.sched_getaffinity(0))
    return {last}, set(others) or {last}


def pin(process: psutil.Process, cores: set[int]) -> None:
    for thread in process.threads():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


@contextlib.contextmanager
def pinned(cores: set[int]) -> Iterator[None]:
    """Keep this thread on `cores`, with the threads and processes that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
