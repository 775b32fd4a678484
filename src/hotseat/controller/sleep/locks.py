"""Whatever touches a seat's snapshots holds that seat's lock."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from hotseat.model.keys import SeatKey


@dataclass
class _Lock:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    users: set[object] = field(default_factory=set)  # its holder, and those who wait


class SeatLocks:
    """Each is given in the order asked, and exists only while it is held or waited for.

    They order the work of one controller. Between controllers it is tenures and epochs that do.
    """

    def __init__(self, on_unused: Callable[[SeatKey], None]) -> None:
        self._on_unused = on_unused
        self._locks: dict[SeatKey, _Lock] = {}

    def __contains__(self, seat: SeatKey) -> bool:
        return seat in self._locks

    @contextlib.asynccontextmanager
    async def hold(self, *seats: SeatKey) -> AsyncIterator[None]:
        """Several are taken in one order, so that two takers cannot wait for each other."""
        async with contextlib.AsyncExitStack() as stack:
            for seat in sorted(set(seats)):
                await stack.enter_async_context(self._hold(seat))
            yield

    @contextlib.asynccontextmanager
    async def _hold(self, seat: SeatKey) -> AsyncIterator[None]:
        entry, me = self._locks.setdefault(seat, _Lock()), object()
        entry.users.add(me)
        try:
            async with entry.lock:
                yield
        finally:
            entry.users.remove(me)
            if not entry.users:
                del self._locks[seat]
                self._on_unused(seat)
