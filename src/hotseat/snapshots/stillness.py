"""Stopping a tenant's processes: for a moment, or for good."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable

from hotseat.model.errors import HotseatError

# The living processes of one tenant, parents first. It blocks.
Find = Callable[[], list[int]]

_STOP_ATTEMPTS = 3
_STOP_SECONDS = 3
_KILL_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.001
_LAST_PAUSE_SECONDS = 0.05
# Its input ends when this process does, however that comes about.
_GUARDIAN = """\
trap '' HUP INT TERM
while read -r pid; do set -- "$pid" "$@"; done
kill -CONT "$@"
"""


@contextlib.asynccontextmanager
async def still(find: Find) -> AsyncIterator[None]:
    """None of them runs inside. They go on afterwards, also if this process is killed."""
    for _ in range(_STOP_ATTEMPTS):
        # A parent in vfork cannot stop while its child is stopped, so all get another run.
        with contextlib.closing(_Pause()) as pause:
            if await pause.take_in(find):
                yield
                return
    raise HotseatError(
        "the workspace cannot be saved while it is in use: a process of the instance does not "
        f"stop within {_STOP_SECONDS} s; check the disks and mounts that it uses"
    )


async def end(find: Find, grace_seconds: float) -> None:
    """Wait for them to exit, and kill those that are left after the grace period."""
    began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
    while pids := await asyncio.to_thread(find):
        overdue_seconds = time.monotonic() - began - grace_seconds
        if overdue_seconds > _KILL_SECONDS:
            return  # It waits for a device, and none of its own code will run again.
        if overdue_seconds >= 0:
            send(pids, signal.SIGKILL)
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LAST_PAUSE_SECONDS)


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


class _Pause:
    def __init__(self) -> None:
        self._stopped: dict[int, None] = {}
        try:
            self._guardian = subprocess.Popen(
                ["/bin/sh", "-c", _GUARDIAN],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
            )
        except OSError as error:
            raise HotseatError(
                f"the workspace cannot be saved while it is in use: /bin/sh: {error.strerror}"
            ) from None

    async def take_in(self, find: Find) -> bool:
        assert self._guardian.stdin is not None
        deadline, pause = time.monotonic() + _STOP_SECONDS, _FIRST_PAUSE_SECONDS
        at_rest: list[int] | None = None

        def look() -> tuple[list[int], list[int]]:
            pids = find()
            return pids, [pid for pid in pids if _runs(pid)]

        while True:
            pids, running = await asyncio.to_thread(look)
            # Twice, because one may have forked between being listed and coming to rest.
            if not running and pids == at_rest:
                return True
            at_rest = None if running else pids
            if running and time.monotonic() > deadline:
                return False
            for pid in running:
                if pid not in self._stopped:
                    self._stopped[pid] = None
                    self._guardian.stdin.write(b"%d\n" % pid)
            send(running, signal.SIGSTOP)
            if running:
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LAST_PAUSE_SECONDS)

    def close(self) -> None:
        # Children first: a shell that found its job stopped would go on without it.
        send(reversed(self._stopped), signal.SIGCONT)
        with self._guardian:
            self._guardian.kill()


def _runs(pid: int) -> bool:
    if sys.platform != "linux":
        import psutil

        with contextlib.suppress(psutil.Error):
            return psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
        return False
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with (
                contextlib.suppress(FileNotFoundError, ProcessLookupError),
                open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as file,
            ):
                if file.read(4096).rpartition(b") ")[2][:1] not in b"TtZX":
                    return True
    return False
