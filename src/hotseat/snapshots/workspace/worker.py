"""The threads, tasks and temporary files of one transfer, none of which outlives it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar, TypeVarTuple

from hotseat.model.text import visible
from hotseat.snapshots.workspace.limits import WorkspaceError

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

# Called on the event loop with the workspace's bytes done, and their total.
Progress = Callable[[int, int], None]

_PROGRESS_SECONDS = 0.1


class Stopped(Exception):
    """Ends a thread whose result nobody waits for."""


class Worker:
    """Leaving it stops everything, waits for that, and then runs `cleanup` in a thread.

    It has threads of its own because they wait for the store, which may need the loop's.
    """

    def __init__(self, activity: str, progress: Progress | None = None) -> None:
        self.cleanup = contextlib.ExitStack()
        self._activity = activity
        self._progress = progress
        self._next_report = 0.0
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(3, "snapshot")
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stopped = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopped = True
        for task in self._tasks:
            task.cancel()
        closed = self._loop.run_in_executor(None, self._close)
        interruption = None
        while self._tasks or not closed.done():
            try:
                await asyncio.wait([closed, *self._tasks])
            except asyncio.CancelledError as error:
                interruption = error
        closed.result()
        if interruption:
            raise interruption

    def _close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        # Closing a file that is about to be deleted fails on a full disk.
        with contextlib.suppress(OSError):
            self.cleanup.close()

    async def run(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """From the loop: do this in a thread."""
        self.check()
        try:
            return await self._loop.run_in_executor(self._threads, work, *arguments)
        except OSError as error:
            where = f" at {error.filename!r}" if error.filename else ""
            cause = visible(f"{where}: {error.strerror or error}")
            raise WorkspaceError(f"the workspace cannot be {self._activity}{cause}") from error

    def start(self, work: Callable[[*Ts], Awaitable[T]], *arguments: *Ts) -> Future[T]:
        """From a thread: begin this on the loop."""

        async def owned() -> T:
            self.check()
            task = asyncio.current_task()
            assert task is not None
            self._tasks.add(task)
            try:
                return await work(*arguments)
            finally:
                self._tasks.remove(task)

        self.check()
        return asyncio.run_coroutine_threadsafe(owned(), self._loop)

    def check(self) -> None:
        """Every loop in a thread calls this."""
        if self._stopped:
            raise Stopped

    def report(self, done_bytes: int, total_bytes: int) -> None:
        if self._progress and (now := time.monotonic()) >= self._next_report:
            self._next_report = now + _PROGRESS_SECONDS
            self._loop.call_soon_threadsafe(
                self._progress, done_bytes, max(done_bytes, total_bytes)
            )
