"""Saving the workspace of an instance that serves, and letting it go once that is confirmed."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from time import monotonic

from hotseat.controller.mesh import Mesh
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.sleep import records
from hotseat.controller.world import World
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Instance
from hotseat.model.values import now
from hotseat.snapshots.history import Fenced
from hotseat.snapshots.keeping import Saved

# While its pool has recalled it, a seat's own requests wait for its save.
_RECALLED_SECONDS = 5


class Saver:
    """The instance serves while it is saved, so a store that is slow or down delays no request.
    What it writes afterwards is saved when it has stopped."""

    def __init__(self, world: World, mesh: Mesh, book: SeatBook) -> None:
        self._world = world
        self._mesh = mesh
        self._book = book

    def save_when_due(self, seat: SeatState, instance: Instance) -> None:
        every = records.policy_of(self._world, seat.key).every.seconds
        saved_from = seat.workspace.saved_from
        if saved_from is None:  # It was adopted.
            tenure = self._world.tenures.get(seat.key)
            since = (tenure and tenure.saved_at) or instance.since
            due = monotonic() + every - (now() - since).total_seconds()
        else:
            due = saved_from + every if saved_from > -math.inf else -math.inf
        if self._is_due(seat, -math.inf if seat.workspace.save_failure else due):
            self._book.transfer(seat, self._save_now(seat, instance))

    def hibernate(
        self, seat: SeatState, instance: Instance, reason: str, why: Callable[[], str | None]
    ) -> None:
        """`why` is asked once it is saved, and gives None if the instance is to stay after all."""
        if self.may_begin(seat):
            self._book.transfer(seat, self._hibernate(seat, instance, reason, why))

    def may_begin(self, seat: SeatState) -> bool:
        """If not, the seat is looked at again when a save may."""
        return self._is_due(seat, -math.inf)

    async def save(self, seat: SeatState, instance: Instance, *, patient: bool = False) -> Saved:
        """Under the seat's lock. Raises HotseatError."""
        world, began = self._world, monotonic()
        seat.workspace.saves_slowly = False
        patience = None if patient else self._book.tasks.start(self._lose_patience(seat, instance))
        try:
            saved = await world.keeper.save(instance, records.terms_of(world, seat.key))
        except Fenced as error:
            message = f"stopping {instance.name}, whose writes can no longer be saved: {error}"
            world.record(seat.key, "Fenced", message, instance=instance, warning=True)
            await world.retire(instance)
            raise
        except HotseatError as error:
            await self._note_failure(seat, instance, str(error))
            raise
        finally:
            if patience:
                patience.cancel()
        seat.workspace.saves_slowly = monotonic() - began > _RECALLED_SECONDS
        before = seat.workspace.saved
        if saved.code_writes and not (before and before.code_writes):
            message = (
                f"it wrote into its code, which is not saved: {', '.join(saved.code_writes)}; "
                "write to the workspace instead, which is its working folder and HOTSEAT_WORKSPACE"
            )
            world.record(seat.key, "WroteToCode", message, instance=instance, warning=True)
        seat.workspace.saved, seat.workspace.saved_from = saved, began
        seat.workspace.forget_save_failure()
        facts = {"saved_at": saved.saved_at, "saved_bytes": saved.workspace_bytes}
        await records.remark(world, seat.key, instance.epoch, **facts, problem="")
        return saved

    def _is_due(self, seat: SeatState, due: float) -> bool:
        pause = max(due, seat.workspace.save_backoff.until) - monotonic()
        if 0 < pause < math.inf:
            self._book.queue.add_after(seat.key, pause)
        return pause <= 0 and not seat.transferring and seat.key not in self._book.locks

    async def _save_now(self, seat: SeatState, instance: Instance) -> None:
        async with self._book.locks.hold(seat.key):
            with contextlib.suppress(HotseatError):
                if (saved := await self.save(seat, instance)).changed:
                    message = f"saved as {saved.tag}, sending {saved.sent_bytes:,} bytes"
                    self._world.record(seat.key, "Saved", message, instance=instance)
                    await records.prune(self._world, seat.key)

    async def _hibernate(
        self, seat: SeatState, instance: Instance, reason: str, why: Callable[[], str | None]
    ) -> None:
        try:
            async with self._book.locks.hold(seat.key):
                # Or a seat whose every save is slow would never give way.
                await self.save(seat, instance, patient=seat.workspace.saves_slowly)
        except HotseatError:
            return
        settled = await self._mesh.settles_soon(seat.key)
        if settled and instance in self._world.serving(seat.key) and (said := why()):
            await self._world.dismiss(instance, reason, said)

    async def _lose_patience(self, seat: SeatState, instance: Instance) -> None:
        """A seat with a problem is not recalled, and so serves again."""
        while True:
            await asyncio.sleep(_RECALLED_SECONDS)
            if self._book.recall_of(instance) and self._mesh.loads.queued(seat.key):
                await records.remark(self._world, seat.key, instance.epoch, problem="it is slow")

    async def _note_failure(self, seat: SeatState, instance: Instance, problem: str) -> None:
        if not any(i.key == instance.key for i in self._world.serving(seat.key)):
            return
        if problem != seat.workspace.save_failure:
            message = f"its workspace cannot be saved, so {instance.name} stays: {problem}"
            self._world.record(seat.key, "SnapshotFailed", message, instance=instance, warning=True)
        seat.workspace.note_save_failure(problem)
        await records.remark(self._world, seat.key, instance.epoch, problem=problem)
