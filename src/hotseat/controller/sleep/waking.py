"""What happens on a sleeping tenant's first request, once the controller has heard of it."""

import asyncio
import contextlib
import math
from time import monotonic

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.controller.claiming import MAX_LOST, Attempt, Claimer, too_many_lost
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.sleep import records
from hotseat.controller.world import World
from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.model.instances import Instance, Phase, Start
from hotseat.model.keys import SeatKey
from hotseat.model.tenures import Tenure
from hotseat.model.values import fingerprint, now
from hotseat.snapshots.history import Fenced
from hotseat.snapshots.keeping import Saved
from hotseat.snapshots.snapshot import UNTOLD, Origin
from hotseat.snapshots.stores.protocol import BackendAway, SnapshotCorrupt, SnapshotUnavailable

_LOOK_UP_SECONDS = 10


class Waker:
    def __init__(self, world: World, book: SeatBook, claimer: Claimer) -> None:
        self._world = world
        self._book = book
        self._claimer = claimer

    async def run(self, seat: SeatState, attempt: Attempt) -> Instance:
        """As `Claimer.run`. Raises Conflict if it is too soon, and the errors of the store."""
        try:
            return await self._wake(seat, attempt)
        except BackendAway as error:
            raise HotseatError(str(error)) from None  # It is tried again, as any claim would be.

    async def _wake(self, seat: SeatState, attempt: Attempt) -> Instance:
        world, program = self._world, attempt.option.version.program
        env = await world.env_of(attempt.seat, program)
        async with self._book.locks.hold(seat.key):
            seat.workspace.saved = None
            with attempt.span.step("look-up"):
                left = await self._choose_epoch(seat, attempt)
            attempt.span.note(
                {"hotseat.epoch": attempt.epoch}, name="wake" if attempt.start else ""
            )
            with attempt.span.step("claim"):
                instance = await self._claim(attempt, left)
            try:
                with attempt.span.step("restore"):
                    seat.workspace.saved = await self._restore(attempt, instance)
                seat.workspace.saved_from = monotonic()
                with attempt.span.step("assign"):
                    await self._claimer.assign(instance, attempt, env)
                seat.workspace.forget_save_failure()
                if left:
                    seat.workspace.saved_from = -math.inf  # The store has none of this yet.
                instance = await world.backend.advance(instance, Phase.SERVING)
            except (Conflict, Fenced, InstanceGone) as error:
                losses = seat.workspace.losses = (seat.workspace.losses + 1) % MAX_LOST
                raise (Conflict(str(error)) if losses else too_many_lost(error)) from None
            seat.workspace.losses = 0
            if attempt.start and records.keeps_memory(world, seat.key):
                self._book.tasks.start(self._tell_of_memory(attempt.seat, instance))
            return instance

    async def _restore(self, attempt: Attempt, instance: Instance) -> Saved:
        terms = records.terms_of(self._world, attempt.seat)
        if records.keeps_memory(self._world, attempt.seat):
            terms = replace(terms, memory=self._memory_facts(attempt, instance))
        try:
            async with self._claimer.watching(instance, timed=False):
                return await self._world.keeper.restore(instance, terms, attempt.layers)
        except (Fenced, StartFailed, SnapshotCorrupt, BackendAway):
            raise
        except (HotseatError, OSError) as error:
            raise SnapshotUnavailable(str(error)) from None

    def _memory_facts(self, attempt: Attempt, instance: Instance) -> dict[str, str]:
        """Not the function's own revision, which would change if it were deleted and applied."""
        pool = self._world.pools.get(instance.pool)
        return {
            "image": (pool and pool.spec.image) or "",
            "pool": instance.pool_revision,
            "code": fingerprint(attempt.option.version.program),
        }

    async def _tell_of_memory(self, seat: SeatKey, instance: Instance) -> None:
        with contextlib.suppress(HotseatError):
            if lost := await self._world.keeper.memory_lost(instance):
                message = f"it woke with its files, but without its memory: {lost}"
                self._world.record(seat, "MemoryLost", message, instance=instance, warning=True)

    async def _choose_epoch(self, seat: SeatState, attempt: Attempt) -> Tenure | None:
        """Returns the tenure to carry on, if it is to start from a workspace that was left."""
        world = self._world
        tenure = world.tenures.get(seat.key)
        unconcluded = tenure and (tenure.deleted or not seat.workspace.stranded)
        if world.of_seat.count(seat.key) or unconcluded:
            raise Conflict("its last instance has not gone yet")
        if tenure and await world.keeper.has_left_workspace(seat.key):
            attempt.epoch = tenure.epoch
            attempt.start = Start.RECOVERED if self._book.untold(seat) else Start.WOKEN
            return tenure
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                highest, latest = await (await world.vault.history(seat.key)).look_up()
        except TimeoutError:
            problem = f"the snapshot store did not answer within {_LOOK_UP_SECONDS} s"
            raise SnapshotUnavailable(problem) from None
        attempt.epoch, attempt.layers = highest + 1, latest.layers if latest else ()
        if latest and (
            not latest.final or (latest.origin is Origin.SAVED and UNTOLD in latest.notes)
        ):
            attempt.start = Start.RECOVERED
        elif latest and latest.layers:
            attempt.start = Start.WOKEN
        return None

    async def _claim(self, attempt: Attempt, tenure: Tenure | None) -> Instance:
        """The tenure names an instance before that is claimed. So whoever takes it over knows
        which instance must first be gone, however late this claim may be written."""

        async def name(warm: Instance) -> None:
            nonlocal tenure
            if self._world.hold_on(attempt.seat) or self._world.roll.bar(attempt.seat):
                raise Conflict("the seat is held")
            tenure = await self._world.store.put_tenure(
                Tenure(
                    seat=attempt.seat,
                    epoch=attempt.epoch,
                    instance=warm.name,
                    instance_uid=warm.uid,
                    since=now(),
                    by=self._claimer.me,
                    untold=attempt.start is Start.RECOVERED,
                    version=tenure.version if tenure else "",
                )
            )

        return await self._claimer.claim(attempt, name)
