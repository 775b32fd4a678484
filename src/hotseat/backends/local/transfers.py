"""Keeps the work on a living instance's workspace apart from that instance's release."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from hotseat.model.errors import InstanceGone
from hotseat.model.keys import Key


class Transfers:
    def __init__(self) -> None:
        self._running: dict[Key, dict[asyncio.Timeout, asyncio.Event]] = {}
        self._barred: set[Key] = set()

    @contextlib.asynccontextmanager
    async def running(self, key: Key) -> AsyncIterator[None]:
        """Raises InstanceGone if the instance is barred, before or meanwhile."""
        gone = InstanceGone("its instance is being stopped")
        if key in self._barred:
            raise gone
        limit, over = asyncio.timeout(None), asyncio.Event()
        self._running.setdefault(key, {})[limit] = over
        try:
            async with limit:
                yield
        except TimeoutError:
            if limit.expired():
                raise gone from None
            raise
        finally:
            over.set()
            del self._running[key][limit]
            if not self._running[key]:
                del self._running[key]

    async def bar(self, key: Key) -> None:
        """Cut them short and wait for their end. None begins until `forget`."""
        self._barred.add(key)
        for limit, over in list(self._running.get(key, {}).items()):
            if not (over.is_set() or limit.expired()):
                limit.reschedule(0)
            await over.wait()

    def forget(self, key: Key) -> None:
        self._barred.discard(key)
