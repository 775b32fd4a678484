"""Runs a reconciler for keys that changed."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Hashable
from time import monotonic
from typing import Generic, TypeVar

from hotseat.reconcile.errors import Foreseen
from hotseat.reconcile.histogram import Histogram

K = TypeVar("K", bound=Hashable)

_FIRST_RETRY_SECONDS = 0.005
_LAST_RETRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class WorkQueue(Generic[K]):
    """Work on one key is serial, and different keys run side by side, up to `workers` of them.

    Any number of adds while a key runs give one more run. A run that raises is tried again, with
    backoff. Each key has at most one task and one timer, so the keys bound the queue.
    """

    def __init__(
        self, name: str, reconcile: Callable[[K], Awaitable[None]], *, workers: int | None = None
    ) -> None:
        self.name = name
        self.runs = Histogram()
        self.failures = 0
        self._worker = asyncio.Semaphore(workers) if workers else contextlib.nullcontext()
        self._reconcile = reconcile
        self._dirty: set[K] = set()
        self._running: dict[K, asyncio.Task[None]] = {}
        self._timers: dict[K, tuple[float, asyncio.TimerHandle]] = {}
        self._retry_seconds: dict[K, float] = {}
        self._began: dict[K, float] = {}  # of those that have a worker, the oldest first
        self._closed = False

    @property
    def depth(self) -> int:
        """Keys that are due: they wait for a worker, or for their own last run to end."""
        return len(self._dirty)

    @property
    def longest_running_seconds(self) -> float:
        return next((monotonic() - began for began in self._began.values()), 0)

    def add(self, key: K) -> None:
        if self._closed:
            return
        self._dirty.add(key)
        if key not in self._running:
            self._running[key] = asyncio.get_running_loop().create_task(self._run(key))

    def add_after(self, key: K, seconds: float) -> None:
        """Add the key later, unless it is already due sooner. A run cancels this: a reconciler
        that wants to be called again says so each time."""
        if self._closed:
            return
        loop = asyncio.get_running_loop()
        due = loop.time() + seconds
        if key in self._timers and self._timers[key][0] <= due:
            return
        self.cancel_timer(key)
        # The loop's clock counts milliseconds, and a timer that fires early would spin.
        self._timers[key] = due, loop.call_later(seconds + 0.001, self.add, key)

    async def close(self) -> None:
        self._closed = True
        for key in list(self._timers):
            self.cancel_timer(key)
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def cancel_timer(self, key: K) -> None:
        if key in self._timers:
            self._timers.pop(key)[1].cancel()

    async def _run(self, key: K) -> None:
        try:
            async with self._worker:
                self._dirty.remove(key)
                self.cancel_timer(key)
                self._began[key] = monotonic()
                try:
                    await self._reconcile(key)
                finally:
                    self.runs.observe(monotonic() - self._began.pop(key))
        except Exception as error:
            self.failures += 1
            wait = self._retry_seconds.get(key, _FIRST_RETRY_SECONDS)
            self._retry_seconds[key] = min(wait * 2, _LAST_RETRY_SECONDS)
            message = "reconciling %s %s failed; trying again in %g s: %s"
            log.error(
                message, self.name, key, wait, error, exc_info=not isinstance(error, Foreseen)
            )
            self.add_after(key, wait)
        else:
            self._retry_seconds.pop(key, None)
        finally:
            del self._running[key]
        if key in self._dirty:
            self.add(key)
