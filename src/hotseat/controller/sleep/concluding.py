"""Ending a tenure: once its instance is known to be gone, and what that left is in the store."""

import asyncio
import contextlib
import logging
import math
from time import monotonic
from typing import Any

from hotseat.backends.protocols import Conflict
from hotseat.controller.mesh import Mesh
from hotseat.controller.seat_book import RETRY_SECONDS, SeatBook, SeatState
from hotseat.controller.sleep import records
from hotseat.controller.world import World
from hotseat.decisions.backoff import Backoff
from hotseat.model.errors import HotseatError, is_transient
from hotseat.model.instances import Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.tenures import Tenure
from hotseat.model.text import visible
from hotseat.model.values import now
from hotseat.snapshots.history import Fenced
from hotseat.snapshots.snapshot import MEMORY_LOST, UNTOLD, Origin, Snapshot, memory_of
from hotseat.snapshots.stores.protocol import BackendAway, SnapshotCorrupt
from hotseat.wire.memory import MAX_REASON_CHARACTERS

# For a controller that has written a tenure to write its claim.
_CLAIM_SECONDS = 10
# For the last save, before those who wait are given an instance with what was left instead.
_PATIENCE_SECONDS = 5
_RETRY_FOR_REQUESTS_SECONDS = 0.25
_AT_ONCE = 4

log = logging.getLogger(__name__)


class Concluder:
    def __init__(self, world: World, mesh: Mesh, book: SeatBook) -> None:
        self._world = world
        self._mesh = mesh
        self._book = book

    async def tend(self, seat: SeatState) -> None:
        """The owner's part of each reconcile."""
        tenure = self._world.tenures.get(seat.key)
        if tenure and tenure.untold and not self._book.untold(seat) and not seat.attempts:
            await records.remark(self._world, seat.key, tenure.epoch, untold=False)
            tenure = self._world.tenures.get(seat.key)
        if tenure is None or seat.attempts or await self.has_holder(tenure):
            seat.workspace.stranded = seat.workspace.stranded and bool(tenure and seat.attempts)
            return
        seat.workspace.stranded &= not tenure.deleted
        wanted = self._book.is_wanted(seat) and not self._world.hold_on(seat.key)
        if seat.transferring is not None:
            slow = monotonic() > seat.workspace.concluding_since + _PATIENCE_SECONDS
            if wanted and slow and seat.workspace.stranded:
                seat.transferring.cancel()
            return
        if (wanted and seat.workspace.stranded) or seat.key in self._book.locks:
            return
        due = seat.workspace.save_backoff.until
        if wanted:
            due = min(due, seat.workspace.concluding_since + _RETRY_FOR_REQUESTS_SECONDS)
        if due > monotonic():
            self._book.queue.add_after(seat.key, due - monotonic())
        else:
            self._book.transfer(seat, self._conclude_in_turn(seat))

    async def has_holder(self, tenure: Tenure) -> bool:
        """Whether the instance that it names is the seat's, or may yet be. Sees to the latter."""
        instance = records.named_by(self._world, tenure)
        if instance is None:
            return False
        if instance.claim:
            holds = (instance.seat, instance.epoch) == (tenure.seat, tenure.epoch)
            if holds and tenure.deleted:
                await self._world.retire(instance)
            return holds
        if instance.phase is Phase.DRAINING:
            return False
        in_time = (now() - tenure.since).total_seconds() < _CLAIM_SECONDS
        if not in_time or tenure.by == self._mesh.shares.me:
            await self._world.retire(instance)
        self._book.queue.add_after(tenure.seat, RETRY_SECONDS / 10)
        return True

    async def conclude(self, seat: SeatState, *, prune: bool = True) -> None:
        """Under the seat's lock. Raises Conflict if it is too soon, and the errors of the store."""
        world, tenure = self._world, self._world.tenures.get(seat.key)
        if tenure is None:
            return
        key = Key(seat.key.function.namespace, tenure.instance)
        if await self.has_holder(tenure) or not (
            records.named_by(world, tenure) or await world.backend.is_gone(key, tenure.instance_uid)
        ):
            raise Conflict(f"its instance {tenure.instance} is not known to be gone")
        latest = None
        if tenure.deleted:
            await self.erase(seat.key, tenure.epoch)
        else:
            seat.workspace.stranded = await world.keeper.has_left_workspace(seat.key)
            latest = await self._last_snapshot(seat, tenure)
        seat.workspace.stranded = False
        await world.store.drop_tenure(tenure)
        seat.workspace.saved, seat.workspace.saved_from = None, None
        seat.workspace.forget_save_failure()
        if latest and latest.epoch == tenure.epoch:
            self._tell_of(tenure, latest)
            if prune:
                await records.prune(world, seat.key)

    async def conclude_all(self, timeout_seconds: float, hurry: asyncio.Event) -> None:
        """What cannot be saved in time stays where it is, for the next start."""
        waiting = list(self._world.tenures)

        async def work() -> None:
            while waiting:
                await self._conclude_in_turn(self._book.open(waiting.pop()))

        working = asyncio.gather(*(work() for _ in range(_AT_ONCE)))
        hurried = asyncio.ensure_future(hurry.wait())
        ends: list[asyncio.Future[Any]] = [working, hurried]
        await asyncio.wait(ends, timeout=timeout_seconds, return_when=asyncio.FIRST_COMPLETED)
        for end in ends:
            end.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await end
        if left := len(self._world.tenures):
            log.warning("workspaces that stay on disk, unsaved, for the next start: %d", left)

    async def erase(self, seat: SeatKey, epoch: int = 0) -> bool:
        """Under the seat's lock: delete its state, also that of a holder of `epoch`. False if
        there was none."""
        history = await self._world.vault.history(seat)
        highest = await history.highest_epoch()
        try:
            had_state = await history.latest() is not None
        except SnapshotCorrupt:
            had_state = True
        if (had_state or highest <= epoch != 0) and not await history.delete(
            max(highest, epoch) + 1
        ):
            message = "the store does not allow deleting, so it still holds the seat's old data"
            self._world.record(seat, "DeletionDisabled", message, warning=True)
        await self._world.keeper.discard(seat)
        return had_state

    async def _conclude_in_turn(self, seat: SeatState) -> None:
        seat.workspace.concluding_since = monotonic()
        async with self._book.locks.hold(seat.key):
            try:
                await self.conclude(seat)
            except Conflict:
                retry_at = monotonic() + _RETRY_FOR_REQUESTS_SECONDS
                seat.workspace.save_backoff = Backoff(until=retry_at)
            except HotseatError as error:
                if isinstance(error, BackendAway) or is_transient(error):
                    seat.workspace.delay_next_save()
                else:
                    await self._note_failure(seat, str(error))

    async def _last_snapshot(self, seat: SeatState, tenure: Tenure) -> Snapshot | None:
        world = self._world
        try:
            terms = records.terms_of(world, seat.key)
            latest = await world.keeper.conclude(seat.key, tenure.epoch, terms)
        except Fenced as error:
            world.record(seat.key, "Fenced", f"its last writes do not count: {error}", warning=True)
            return None
        except SnapshotCorrupt:
            if seat.workspace.stranded:
                raise
            return None  # The next wake says so.
        if latest is None or latest.epoch != tenure.epoch:
            return latest
        notes = {name: value for name, value in latest.notes.items() if name != UNTOLD}
        notes |= {UNTOLD: "true"} if self._book.untold(seat) else {}
        if notes != latest.notes if latest.final else await self._was_unused_since_saved(seat):
            with contextlib.suppress(Fenced):
                history, size = await world.vault.history(seat.key), latest.workspace_bytes
                await history.commit(
                    tenure.epoch, latest.layers, final=True, workspace_bytes=size, notes=notes
                )
        return latest

    async def _was_unused_since_saved(self, seat: SeatState) -> bool:
        """Whether it is certain that no caller's write is missing from its last snapshot."""
        if self._mesh.roster.has_given_up or not await self._mesh.settles_soon(seat.key):
            return False
        return (seat.requested_at or math.inf) < (seat.workspace.saved_from or -math.inf)

    def _tell_of(self, tenure: Tenure, latest: Snapshot) -> None:
        if latest.final:
            message = f"saved as {latest.tag}, with {latest.workspace_bytes:,} bytes"
            message += " and its memory" if memory_of(latest.layers) else ""
            self._world.record(tenure.seat, "Hibernated", message)
            if lost := latest.notes.get(MEMORY_LOST):
                why = visible(lost[:MAX_REASON_CHARACTERS])
                message = f"its files are saved, but not its memory: {why}"
                self._world.record(tenure.seat, "MemoryNotSaved", message, warning=True)
            return
        when = f"{latest.saved_at:%Y-%m-%d %H:%M:%S} UTC"
        empty = latest.origin is Origin.WOKEN and not latest.layers
        since = "it has no snapshot" if empty else f"what it wrote after {when} is lost"
        message = f"{tenure.instance} went without saving its workspace; {since}"
        self._world.record(tenure.seat, "WorkspaceLost", message, warning=True)

    async def _note_failure(self, seat: SeatState, problem: str) -> None:
        if problem != seat.workspace.save_failure:
            outlook = "stays on disk" if seat.workspace.stranded else "is not confirmed"
            message = f"its workspace {outlook} until the store can be reached: {problem}"
            self._world.record(seat.key, "SnapshotFailed", message, warning=True)
        seat.workspace.note_save_failure(problem)
        if not seat.workspace.stranded:
            self._book.refuse_for_store(seat, problem)
        if tenure := self._world.tenures.get(seat.key):
            await records.remark(self._world, seat.key, tenure.epoch, problem=problem)
