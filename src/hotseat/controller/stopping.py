"""The reasons for which a seat gives up an instance."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic

from hotseat.backends.protocols import Conflict
from hotseat.controller.mesh import Mesh
from hotseat.controller.retiring import unheard_use
from hotseat.controller.seat_book import RETRY_SECONDS, SeatBook, SeatState
from hotseat.controller.sleep.saving import Saver
from hotseat.controller.world import World
from hotseat.model.errors import StartFailed
from hotseat.model.instances import Instance, Phase
from hotseat.model.values import AUTO, now
from hotseat.wire.assigning import is_ready
from hotseat.wire.gate_calls import ask_gate
from hotseat.wire.gossip import Settle

# An instance that refuses connections may be dying, and how it ends says more.
_DYING_SECONDS = 0.05
_OWNERS_TURN_SECONDS = 2
# A controller that is not in the ring here may only be unknown here yet.
_STRANGERS_SECONDS = 5


class Stopper:
    def __init__(self, world: World, mesh: Mesh, book: SeatBook, saver: Saver) -> None:
        self._saver = saver
        self._world = world
        self._mesh = mesh
        self._book = book

    async def clear_own_claims(self, seat: SeatState) -> None:
        """Retire what this controller claimed and is no longer assigning."""
        in_hand = {attempt.candidate for attempt in seat.attempts}
        for instance in self._world.of_seat[seat.key]:
            mine = instance.claim and instance.claim.by == self._mesh.shares.me
            if instance.phase is Phase.CLAIMED and mine and instance.key not in in_hand:
                await self._world.retire(instance)

    async def report_the_dead(self, seat: SeatState) -> None:
        """For a seat that is another's. Its owner may have missed what this controller saw."""
        for instance in self._world.of_seat[seat.key]:
            if instance.phase is Phase.SERVING and instance.ended:
                if seat.dead_seen_at and monotonic() >= seat.dead_seen_at + _OWNERS_TURN_SECONDS:
                    await self._lose(seat, instance, instance.ended)
                    continue
                seat.dead_seen_at = seat.dead_seen_at or monotonic()
                self._book.queue.add_after(seat.key, _OWNERS_TURN_SECONDS)
                return
        seat.dead_seen_at = None

    async def clear_the_dead(self, seat: SeatState) -> None:
        world = self._world
        for instance in world.of_seat[seat.key]:
            if instance.pool not in world.pools or self._is_abandoned(seat, instance):
                await world.retire(instance)
            elif instance.phase is Phase.SERVING and instance.ended:
                output = await world.last_words(instance)
                await self._lose(seat, instance, f"{instance.ended}\n{output}".rstrip())

    def _is_abandoned(self, seat: SeatState, instance: Instance) -> bool:
        """Whether another controller claimed it, and has gone or should long have finished."""
        shares = self._mesh.shares
        if (
            instance.phase is not Phase.CLAIMED
            or not instance.claim
            or instance.claim.by == shares.me
        ):
            return False
        limit = 2 * self._world.pools[instance.pool].spec.start_timeout.seconds
        if instance.claim.by not in shares.linked | shares.members.keys():
            limit = min(limit, _STRANGERS_SECONDS)
        left = limit - (now() - instance.since).total_seconds()
        self._book.queue.add_after(seat.key, max(left, RETRY_SECONDS))
        return left <= 0

    async def reap(self, seat: SeatState) -> None:
        # Reports are up to a second old, and missing information is not idleness.
        await self._mesh.settle(Settle(seat=seat.key))
        for instance in self._world.serving(seat.key):
            if state := await unheard_use(self._world, self._mesh, instance):
                self._book.note_use(seat.key, 0 if state.running else state.idle_seconds)
        for instance in self._world.serving(seat.key):
            await self.let_go(seat, instance, "Reaped", lambda: self._why_idle(seat))

    async def give_back(self, seat: SeatState) -> None:
        """Retire the instances that their pool has recalled, if they have fallen quiet."""
        await self._mesh.settle(Settle(seat=seat.key))
        for instance in self._world.serving(seat.key):
            await self.let_go(seat, instance, "Evicted", partial(self._why_recalled, instance))

    async def let_go(
        self, seat: SeatState, instance: Instance, reason: str, why: Callable[[], str | None]
    ) -> None:
        """Retire a sound instance if `why` gives cause. One that has state is saved first."""
        if said := why():
            if instance.epoch:
                self._saver.hibernate(seat, instance, reason, why)
            else:
                await self._world.dismiss(instance, reason, said)

    def _why_idle(self, seat: SeatState) -> str | None:
        function = self._world.functions.get(seat.key.function)
        if function is None or self._book.idle_in(seat, function) > 0:
            return None
        if function.spec.idle_timeout == AUTO:
            return "by the gaps between its requests, none is likely soon"
        return f"idle for {function.spec.idle_timeout}"

    def _why_recalled(self, instance: Instance) -> str | None:
        return None if self._mesh.loads.running(instance) else self._book.recall_of(instance)

    async def gate_or_lose(self, seat: SeatState, instance: Instance) -> None:
        """For an instance that served before its function had a limit."""
        try:
            await self._world.backend.open_gate(instance)
        except Conflict:
            pass
        except StartFailed as failure:
            await self._lose(seat, instance, f"cannot be given a gate: {failure}")

    async def unstick(self, seat: SeatState, names: Sequence[str]) -> None:
        """Only the end of its instance frees a slot whose work may never end."""
        for instance in self._world.serving(seat.key):
            if instance.name in names:
                how = "still works on a request whose caller left more than drainTimeout ago"
                await self._lose(seat, instance, how)

    async def probe(self, seat: SeatState, names: Sequence[str]) -> None:
        """A router cannot reach these. A process may live on after its server has stopped."""
        for instance in self._world.serving(seat.key):
            if instance.name in names and (fault := await self._fault(instance)):
                await asyncio.sleep(_DYING_SECONDS)
                if instance in self._world.serving(seat.key):
                    await self._lose(seat, instance, fault)

    async def _fault(self, instance: Instance) -> str | None:
        if not await is_ready(instance.host, instance.port, None):
            return "stopped accepting connections"
        claim, gate = instance.claim, instance.gate
        function = self._world.functions.get(claim.seat.function) if claim else None
        limited = claim and gate and function and function.spec.limit
        if claim and gate and limited and not await ask_gate(instance.host, gate, claim.secret):
            return "has no gate that can keep a limit; it has ended, or is of an older release"
        return None

    async def vacate(
        self, seat: SeatState, reason: str, why: str, *, keep_claims: bool = False
    ) -> None:
        for attempt in () if keep_claims else seat.attempts:
            attempt.cancel()
        for instance in self._world.of_seat[seat.key]:
            if instance.alive_in(Phase.SERVING):
                await self._world.dismiss(instance, reason, why)

    async def _lose(self, seat: SeatState, instance: Instance, how: str) -> None:
        seat.quiet_until, seat.lost_instance = monotonic() + RETRY_SECONDS, True
        await self._world.retire(instance)
        message = f"{instance.name} {how}"
        self._world.record(seat.key, "InstanceLost", message, instance=instance, warning=True)
