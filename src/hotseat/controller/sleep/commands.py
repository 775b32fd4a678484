"""What users ask of a seat. Each runs on the seat's owner, and returns once it is done."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime, timedelta
from time import monotonic

from hotseat.backends.protocols import Conflict
from hotseat.controller.mesh import Mesh
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.sleep import records
from hotseat.controller.sleep.concluding import Concluder
from hotseat.controller.sleep.saving import Saver
from hotseat.controller.stopping import Stopper
from hotseat.controller.world import World, how_to_lift
from hotseat.model.errors import HotseatError, InstanceGone, InvalidInput, NotFound, StartFailed
from hotseat.model.functions import Function
from hotseat.model.groups import Group
from hotseat.model.instances import Instance
from hotseat.model.keys import SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.model.text import quoted
from hotseat.model.values import now
from hotseat.snapshots.history import History, SeatExists
from hotseat.snapshots.snapshot import Snapshot
from hotseat.snapshots.stores.protocol import Layer, SnapshotUnavailable

WAKE_SECONDS = 300

# Besides the function's drainTimeout.
_STOP_SECONDS = 180
_LOOK_AGAIN_SECONDS = 0.25
_BEST_EFFORT_SECONDS = 5
_GONE_SECONDS = 15


class NotSaved(HotseatError):
    """The seat sleeps, and its instance went without saving its workspace."""


class Commands:
    """Each of `before_change` is awaited, under the lock, before a seat's snapshot is replaced."""

    def __init__(
        self,
        world: World,
        mesh: Mesh,
        book: SeatBook,
        stopper: Stopper,
        saver: Saver,
        concluder: Concluder,
    ) -> None:
        self.before_change: list[Callable[[SeatKey], Awaitable[None]]] = []
        self._world = world
        self._mesh = mesh
        self._book = book
        self._stopper = stopper
        self._saver = saver
        self._concluder = concluder

    async def hibernate(self, key: SeatKey) -> str:
        if key not in self._world.tenures and key.function in self._world.functions:
            self._stateful_function(key)
        async with self._turn(key) as seat:
            await self._put_to_sleep(seat, "it was told to hibernate")
            latest = await self._latest(key)
        if latest is None or (latest.final and not latest.layers):
            raise NotFound(f"{_name(key)} has no state yet; send it a request first")
        if not latest.final:
            raise NotSaved(
                f"{_name(key)} lost its instance before that was saved; "
                f"its next request gets snapshot {latest.tag}"
            )
        return latest.tag

    async def wake(self, key: SeatKey, seconds: float, *, afresh: bool = False) -> None:
        """`afresh` is for a caller that keeps its own pauses after failures."""
        self._function(key)
        if hold := self._world.hold_on(key):
            cure = (
                how_to_lift(hold)
                if isinstance(hold, Group)
                else "delete it, or set its desire to Wake"
            )
            raise Conflict(f"{hold.title} holds {_name(key)}; {cure}")
        seat, summons = self._book.open(key), object()
        seat.refusal = None
        if afresh:
            seat.forget_failures()
        seat.summonses.add(summons)
        self._book.queue.add(key)
        try:
            async with asyncio.timeout(WAKE_SECONDS):
                await self._book.until(seat, lambda: bool(seat.refusal or self._world.serving(key)))
        except TimeoutError:
            cause = seat.waiting_for or "it is still starting"
            raise HotseatError(f"{_name(key)} is not awake after 5 minutes: {cause}") from None
        finally:
            seat.summonses.remove(summons)
            self._book.note_use(key, 0)
            self._book.queue.add(key)
        if seat.refusal and not self._world.serving(key):
            raise _as_error(*seat.refusal, seat.failure)
        if seconds:
            seat.awake_until = monotonic() + seconds
            if tenure := self._world.tenures.get(key):
                until = now() + timedelta(seconds=seconds)
                await records.amend(self._world, key, tenure.epoch, awake_until=until)

    async def save(self, key: SeatKey) -> None:
        """Afterwards the seat's latest snapshot has all that it had written before."""
        async with self._turn(key) as seat:
            if records.keeps_memory(self._world, key):
                await self._put_to_sleep(seat, "its memory is to be saved")
            elif not await self._save_the_serving(seat):
                await self._await_conclusion(seat)

    async def fork(self, target: SeatKey, source: SeatKey) -> str:
        self._stateful_function(target)
        async with self._turn(target, source):
            if await self._world.store.read_tenure(target):
                raise SeatExists(f"{_name(target)} exists; delete that seat first")
            history, origin = await self._history(target), await self._history(source)
            await self._announce(target)
            tag = (await history.fork_from(origin)).tag
        self._world.record(target, "Forked", f"begins as a copy of {quoted(source.tenant)}")
        return tag

    async def restore(self, key: SeatKey, tag: str) -> str:
        async with self._turn(key) as seat:
            history = await self._history(key)
            await history.get(tag)
            await self._put_to_sleep(seat, f"snapshot {tag} is to be restored", prune=False)
            await self._announce(key)
            restored = await history.restore(tag)
        self._world.record(
            key, "Restored", f"snapshot {tag} is the latest again, as {restored.tag}"
        )
        return restored.tag

    async def import_layers(
        self, key: SeatKey, layers: list[Layer], workspace_bytes: int, *, replace: bool
    ) -> str:
        self._stateful_function(key)
        async with self._turn(key) as seat:
            history = await self._history(key)
            if not replace and (key in self._world.tenures or await history.has_state()):
                raise Conflict(f"{_name(key)} has state; add --replace, or delete the seat first")
            await self._put_to_sleep(seat, "its workspace is to be replaced", prune=False)
            await self._announce(key)
            made = await history.replace_with(layers, workspace_bytes)
        self._world.record(key, "Imported", f"imported {workspace_bytes:,} bytes as {made.tag}")
        return made.tag

    async def delete(self, key: SeatKey) -> bool:
        """False if there is no such seat."""
        world, function = self._world, self._world.functions.get(key.function)
        self._book.habits.forget(key)
        known = self._book.get(key)
        if known and known.transferring:
            known.transferring.cancel()
        was_waking = known and any(attempt.stateful for attempt in known.attempts)
        if known and was_waking:
            self._book.refuse(known, ErrorCode.NO_CAPACITY, "the seat was deleted while it woke")
            for attempt in known.attempts:
                attempt.cancel()
        async with self._turn(key) as seat:
            if was_waking:
                # Until the routers answer, those just refused seem to wait, and get a new seat.
                await self._mesh.settles_soon(key)
                for attempt in seat.attempts:
                    attempt.cancel()
            seat.forget_failures()
            seat.used_at = -math.inf
            seat.lost_instance, seat.restarting, seat.awake_until = False, False, -math.inf
            if key in world.tenures or function is None or function.spec.stateful:
                return await self._erase(seat) or known is not None
            await self._stopper.vacate(seat, "Deleted", "the seat was deleted")
            # It may once have been stateful, but must not depend on the store now.
            with contextlib.suppress(HotseatError, TimeoutError):
                async with asyncio.timeout(_BEST_EFFORT_SECONDS):
                    return await self._erase(seat) or known is not None
        return known is not None

    async def expire(self, key: SeatKey, before: datetime) -> None:
        async with self._turn(key):
            # First, so that the deletion loses to any wake that the rest does not see.
            epoch = await (history := await self._history(key)).highest_epoch() + 1
            if key in self._world.tenures or await self._world.store.read_tenure(key):
                return
            latest = await self._latest(key)
            if latest and latest.written_at < before:
                await self._announce(key)
                await history.delete(epoch)
                self._world.record(key, "Expired", "deleted: it slept for snapshots.expireAfter")

    async def _erase(self, seat: SeatState) -> bool:
        world, key = self._world, seat.key
        if not await world.vault.in_use():
            return False
        await (
            await self._history(key)
        ).highest_epoch()  # Nothing is stopped for a store that is down.
        await self._announce(key)
        had_state, epoch = False, None
        # Twice, for a wake that another controller began just before the tombstone.
        for _ in range(2):
            tenure = await world.store.read_tenure(key)
            if epoch is not None and (tenure is None or tenure.deleted or tenure.epoch > epoch):
                break
            if tenure:
                # Whoever owns the seat finishes the deletion, whatever becomes of this controller.
                await records.amend(world, key, tenure.epoch, deleted=True)
            await self._stopper.vacate(seat, "Deleted", "the seat was deleted", keep_claims=True)
            had_state |= await self._concluder.erase(key, tenure.epoch if tenure else 0)
            epoch = await (await self._history(key)).highest_epoch()
        # An instance that still has requests open goes later.
        with contextlib.suppress(TimeoutError, Conflict):
            async with asyncio.timeout(_GONE_SECONDS):
                await self._await_conclusion(seat)
        return had_state

    @contextlib.asynccontextmanager
    async def _turn(self, key: SeatKey, *others: SeatKey) -> AsyncIterator[SeatState]:
        for seat in filter(None, map(self._book.get, (key, *others))):
            for attempt in seat.attempts:
                if attempt.stateful and attempt.waits:
                    attempt.cancel()  # It has the lock while it waits for its pool; it begins anew.
        async with self._book.locks.hold(key, *others):
            yield self._book.open(key)

    async def _put_to_sleep(self, seat: SeatState, why: str, *, prune: bool = True) -> None:
        seat.restarting, seat.awake_until = False, -math.inf
        if instance := await self._save_the_serving(seat):
            await self._world.dismiss(instance, "Hibernating", why)
        await self._await_conclusion(seat, prune=prune)

    async def _save_the_serving(self, seat: SeatState) -> Instance | None:
        """None if there is none, or it went meanwhile. What it left is saved as it is concluded."""
        for instance in self._world.serving(seat.key):
            if instance.epoch:
                try:
                    await self._saver.save(seat, instance)
                    return instance
                except InstanceGone:
                    if any(i.key == instance.key for i in self._world.serving(seat.key)):
                        raise
        return None

    async def _await_conclusion(self, seat: SeatState, *, prune: bool = True) -> None:
        function = self._world.functions.get(seat.key.function)
        deadline = (
            monotonic() + _STOP_SECONDS + (function.spec.drain_timeout.seconds if function else 0)
        )
        while True:
            try:
                return await self._concluder.conclude(seat, prune=prune)
            except Conflict as error:
                if monotonic() > deadline or self._world.serving(seat.key):
                    raise Conflict(f"{_name(seat.key)} is not asleep: {error}") from None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._book.next_change(seat), _LOOK_AGAIN_SECONDS)

    async def _announce(self, key: SeatKey) -> None:
        for listener in self.before_change:
            await listener(key)

    async def _latest(self, key: SeatKey) -> Snapshot | None:
        in_use = await self._world.vault.in_use()
        return await (await self._history(key)).latest() if in_use else None

    async def _history(self, key: SeatKey) -> History:
        return await self._world.vault.history(key)

    def _function(self, key: SeatKey) -> Function:
        function = self._world.functions.get(key.function)
        if function is None:
            raise NotFound(f'there is no function "{key.function}"')
        if not function.spec.tenants.admits(key.tenant):
            raise InvalidInput(f"{_name(key)} does not match the function's tenants.pattern")
        return function

    def _stateful_function(self, key: SeatKey) -> Function:
        function = self._function(key)
        if not function.spec.stateful:
            raise InvalidInput(f"{function.title} keeps no state; give it state: workspace")
        return function


def _as_error(code: ErrorCode, detail: str, failure: HotseatError | None) -> HotseatError:
    if code is ErrorCode.SNAPSHOT_UNAVAILABLE:
        return SnapshotUnavailable(detail if failure is None else str(failure))
    return StartFailed(detail) if code is ErrorCode.START_FAILED else Conflict(detail)


def _name(key: SeatKey) -> str:
    return f'tenant {quoted(key.tenant)} of "{key.function}"'
