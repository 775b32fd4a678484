"""Processes that are not our children: telling them apart, waiting for them, ending them."""

import asyncio
import contextlib
import functools
import os
import signal
import sys
from collections.abc import Collection
from pathlib import Path

import psutil

_POLL_SECONDS = 0.1
_GROUP_POLL_SECONDS = 0.02


def started(pid: int) -> str | None:
    """A mark of when this process began, which a later one with its pid will not share.

    None if it has ended.
    """
    if sys.platform == "linux":
        # In ticks since boot: psutil's time moves when the clock is set.
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            return None
        return None if fields[0] in b"ZX" else f"{boot_id()}:{int(fields[19])}"
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
    except psutil.Error:
        return None


@functools.cache
def boot_id() -> str:
    if sys.platform != "linux":
        return str(int(psutil.boot_time()))
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Process:
    """One process, never another that is later given its pid. Without a mark it has ended."""

    def __init__(self, pid: int, mark: str | None) -> None:
        self.pid = pid
        self.mark = mark
        self.stopping = False

    @property
    def alive(self) -> bool:
        return self.mark is not None and started(self.pid) == self.mark

    async def wait(self) -> None:
        try:
            descriptor = os.pidfd_open(self.pid)
        except (AttributeError, OSError):
            while self.alive:
                await asyncio.sleep(_POLL_SECONDS)
            return
        loop = asyncio.get_running_loop()
        ended = asyncio.Event()
        try:
            if self.alive:
                loop.add_reader(descriptor, ended.set)
                await ended.wait()
        finally:
            loop.remove_reader(descriptor)
            os.close(descriptor)

    def signal(self, number: int) -> None:
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def stop(self, grace_seconds: float) -> None:
        """SIGTERM to its whole group, so that a server under a shell hears it; later SIGKILL."""
        if not self.alive:
            return
        self.stopping = True
        try:
            if not self._signal_group(signal.SIGTERM):
                self.signal(signal.SIGKILL)  # Only just forked: it has no group yet.
            self._signal_group(signal.SIGCONT)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(grace_seconds):
                    await self.wait()
                    while self._group_lives():
                        await asyncio.sleep(_GROUP_POLL_SECONDS)
        finally:
            self.kill_group()
        await self.wait()

    def kill_group(self) -> None:
        """For use while it lives or just after: the kernel gives its id to no new process while
        the group has members, nor for a long while afterwards."""
        self._signal_group(signal.SIGKILL)

    def resume_group(self) -> None:
        self._signal_group(signal.SIGCONT)

    def _group_lives(self) -> bool:
        # A zombie can be signalled, and under some containers' first process it stays for good.
        if self._signal_group(0):
            for pid in psutil.pids():
                with contextlib.suppress(OSError):
                    if os.getpgid(pid) == self.pid and started(pid):
                        return True
        return False

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True


def kill_strays(sessions: Collection[int], folder: Path) -> None:
    """End what instances left behind when they died unwatched, perhaps long ago.

    Their ids may have been given out again since, so a process must also show that it came from
    an instance in this folder.
    """
    if not sessions:
        return
    folder = folder.resolve()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getsid(process.pid) in sessions:
                places = (process.cwd(), process.environ().get("HOTSEAT_WORKSPACE", "/"))
                if any(Path(place).resolve().is_relative_to(folder) for place in places):
                    process.kill()


def describe_exit(status: int | None) -> str:
    if status is None:
        return "exited"
    if status >= 0:
        return f"exited with status {status}"
    with contextlib.suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"was killed by signal {-status}"
