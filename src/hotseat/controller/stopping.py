"""The reasons for which a seat gives up an instance."""

import asyncio
from collections.abc import Sequence
from time import monotonic

from hotseat.controller.routers import Routers
from hotseat.controller.seat_book import RETRY_SECONDS, SeatBook, SeatState
from hotseat.controller.world import World
from hotseat.model.instances import Instance, Phase
from hotseat.wire.assigning import is_ready

# An instance that refuses connections may be dying, and how it ends says more.
_DYING_SECONDS = 0.05


class Stopper:
    def __init__(self, world: World, routers: Routers, book: SeatBook) -> None:
        self._world = world
        self._routers = routers
        self._book = book

    async def clear_the_dead(self, seat: SeatState) -> None:
        world = self._world
        for instance in world.of_seat[seat.key]:
            if instance.phase is Phase.CLAIMED and seat.attempt is None:
                await world.retire(instance)
            elif instance.phase is Phase.SERVING and instance.ended:
                output = await world.backend.last_output(instance)
                await self._lose(seat, instance, f"{instance.ended}\n{output}".rstrip())
            elif instance.pool not in world.pools:
                await world.retire(instance)

    async def reap(self, seat: SeatState) -> None:
        # Reports are up to a second old, and missing information is not idleness.
        await self._routers.settle(seat.key)
        function = self._world.functions.get(seat.key.function)
        if function is not None and self._book.idle_in(seat, function) <= 0:
            await self.vacate(seat, "Reaped", f"idle for {function.spec.idle_timeout}")

    async def probe(self, seat: SeatState, names: Sequence[str]) -> None:
        """A router cannot reach these. A process may live on after its server has stopped."""
        for instance in self._world.serving(seat.key):
            if instance.name in names and not await is_ready(instance.host, instance.port, None):
                await asyncio.sleep(_DYING_SECONDS)
                if instance in self._world.serving(seat.key):
                    await self._lose(seat, instance, "stopped accepting connections")

    async def vacate(self, seat: SeatState, reason: str, why: str) -> None:
        if seat.attempt is not None:
            seat.attempt.cancel()
        for instance in self._world.serving(seat.key):
            await self.retire(seat, instance, reason, why)

    async def retire(self, seat: SeatState, instance: Instance, reason: str, why: str) -> None:
        await self._world.retire(instance)
        self._world.record(seat.key, reason, f"stopping {instance.name}: {why}", instance=instance)

    async def _lose(self, seat: SeatState, instance: Instance, how: str) -> None:
        seat.quiet_until = monotonic() + RETRY_SECONDS
        await self._world.retire(instance)
        message = f"{instance.name} {how}"
        self._world.record(seat.key, "InstanceLost", message, instance=instance, warning=True)
