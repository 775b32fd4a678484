"""Moving seats to a newer version: the new instance before the old, a few seats at a time.

A seat replaces one instance after another, and so passes `scale.max` by one at most.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic

from hotseat.controller.claiming import Attempt
from hotseat.controller.mesh import Mesh
from hotseat.controller.pools import Pools
from hotseat.controller.seat_book import RETRY_SECONDS, SeatBook, SeatState
from hotseat.controller.sleep.saving import Saver
from hotseat.controller.starting import Starter
from hotseat.controller.world import World
from hotseat.decisions import versions
from hotseat.decisions.sharing import SPARE
from hotseat.decisions.versions import Option
from hotseat.model.functions import Function
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.wire.gossip import Settle

MAX_REPLACEMENTS = 8  # under way for one function; one, until the version has started once

_GOES_FIRST = "its pool is full, so it goes before its successor"
_PAUSE_SECONDS = 1.0
_PAUSE_AGAIN_SECONDS = 10.0


@dataclass
class _Line:
    under_way: set[SeatKey] = field(default_factory=set)
    waiting: dict[SeatKey, None] = field(default_factory=dict)


class Replacer:
    def __init__(
        self, world: World, pools: Pools, mesh: Mesh, book: SeatBook, starter: Starter, saver: Saver
    ) -> None:
        self._world = world
        self._pools = pools
        self._mesh = mesh
        self._book = book
        self._starter = starter
        self._saver = saver
        self._lines: defaultdict[Key, _Line] = defaultdict(_Line)

    def replace(
        self, seat: SeatState, function: Function, old: Instance, better: Sequence[Option]
    ) -> None:
        stock = self._book.stock(seat)
        if stock.serving + stock.draining > function.spec.scale.max:
            return
        option = self._starter.is_due(seat, better) and versions.for_replacing(better, monotonic())
        if not option or seat.checking or seat.transferring or (old.epoch and option.doubted):
            return
        line = self._lines[seat.key.function]
        attempt = Attempt(seat.key, option, SPARE, replacing=old.name)
        line.under_way.discard(seat.key)
        if len(line.under_way) >= (MAX_REPLACEMENTS if option.version.started else 1):
            line.waiting[seat.key] = None
        elif old.epoch:
            line.under_way.add(seat.key)
            self._saver.hibernate(seat, old, "Replaced", lambda: _restart(seat))
        elif not self._pools.full(attempt.pool):
            if not seat.attempts:
                line.under_way.add(seat.key)
                self._starter.begin(seat, attempt)
        elif stock.serving > 1 and old.pool == attempt.pool and not option.doubted:
            if not stock.draining:
                line.under_way.add(seat.key)
                self._book.check(seat, self._world.dismiss(old, "Replaced", _GOES_FIRST))
        elif old.pool == attempt.pool and not option.doubted:
            line.under_way.add(seat.key)
            self._book.check(seat, self._make_room(seat, old))
        else:
            self._book.queue.add_after(seat.key, RETRY_SECONDS)

    def pass_turn(self, seat: SeatState) -> None:
        """Call after each reconcile. A seat that does not need its turn hands it on."""
        function = seat.key.function
        line = self._lines.get(function)
        if line is None or seat.key in line.waiting:
            return
        busy = seat.checking or seat.transferring or seat.restarting
        if not busy and not any(attempt.replacing for attempt in seat.attempts):
            line.under_way.discard(seat.key)
        while line.waiting and len(line.under_way) < MAX_REPLACEMENTS:
            del line.waiting[first := next(iter(line.waiting))]
            if self._book.get(first):
                self._book.queue.add(first)
                return
        if not line.waiting and not line.under_way:
            del self._lines[function]

    def leave_line(self, seat: SeatState) -> None:
        """Call before each reconcile, which decides afresh whether the seat needs a turn."""
        if line := self._lines.get(seat.key.function):
            line.waiting.pop(seat.key, None)

    async def _make_room(self, seat: SeatState, old: Instance) -> None:
        """In a full pool the old must go before the new. Hold the seat's requests for a moment, and
        go on only if those that are running end within it."""
        seat.paused = True
        self._book.publish(seat)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PAUSE_SECONDS):
                    await self._mesh.settle(Settle(seat=seat.key, pause_seconds=2 * _PAUSE_SECONDS))
                    while self._mesh.loads.running(old):
                        await self._mesh.loads.next_report()
                await self._world.dismiss(old, "Replaced", _GOES_FIRST)
                return
            seat.quiet_until = monotonic() + _PAUSE_AGAIN_SECONDS
        finally:
            seat.paused = False
            self._book.publish(seat)


def _restart(seat: SeatState) -> str:
    seat.restarting = True
    return "a newer version is to start from its snapshot"
