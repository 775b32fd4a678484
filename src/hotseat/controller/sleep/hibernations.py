"""Meets each Hibernation's desire, and writes how far that has come.

The hold itself needs none of this: a seat's reconciler reads it from the resources.
"""

import asyncio
import contextlib
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.controller.mesh import Mesh
from hotseat.controller.sleep.commands import WAKE_SECONDS, Commands, NotSaved
from hotseat.controller.world import World
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.conditions import Verdict, conditions
from hotseat.model.errors import HotseatError, InvalidInput, NotFound
from hotseat.model.functions import Function
from hotseat.model.hibernations import (
    DeletionPolicy,
    Desire,
    Hibernation,
    HibernationPhase as Phase,
    HibernationStatus,
)
from hotseat.model.keys import Key, SeatKey
from hotseat.model.resources import FINALIZER, ready_condition
from hotseat.model.tenures import Tenure
from hotseat.model.values import now
from hotseat.reconcile.tasks import Tasks

_DEADLINE_SECONDS = {Desire.HIBERNATE: 180, Desire.WAKE: WAKE_SECONDS}
_UNDER_WAY = {Desire.HIBERNATE: Phase.HIBERNATING, Desire.WAKE: Phase.WAKING}
_DELETE_SECONDS = 30
_MAX_CONFLICTS = 5


class _State(NamedTuple):
    phase: Phase
    verdict: Verdict
    snapshot: str | None = None


@dataclass
class _Job:
    """The slow part, which holds no worker. `target` is the uid and generation that it is for."""

    target: tuple[str, int] | None
    began: float = field(default_factory=monotonic)
    task: asyncio.Task[None] | None = None
    outcome: _State | None = None
    backoff: Backoff = field(default_factory=Backoff)

    @property
    def running(self) -> bool:
        return self.task is not None and not self.task.done()


class Hibernations:
    def __init__(self, world: World, mesh: Mesh, commands: Commands, workers: int) -> None:
        self._world = world
        self._mesh = mesh
        self._commands = commands
        self._jobs: dict[Key, _Job] = {}
        self._tasks = Tasks()
        self._queue = world.work_queue("hibernation", self._reconcile, workers=workers)

    def start(self) -> None:
        world = self._world
        world.hibernations.listen(self._changed)
        world.tenures.listen(self._tenure_changed)
        world.functions.listen(self._function_changed)
        self._mesh.shares.on_change.append(self._look_at_all)
        self._commands.before_change.append(self._withdraw)

    async def close(self) -> None:
        await self._queue.close()
        await self._tasks.close()

    def _changed(self, old: Hibernation | None, new: Hibernation | None) -> None:
        if hibernation := new or old:
            self._queue.add(hibernation.key)
            self._look_at(hibernation.seat)

    def _tenure_changed(self, old: Tenure | None, new: Tenure | None) -> None:
        if tenure := new or old:
            self._look_at(tenure.seat)

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if (function := new or old) and not (old and new and old.spec == new.spec):
            for hibernation in self._world.hibernations_in[function.key]:
                self._queue.add(hibernation.key)

    def _look_at(self, seat: SeatKey) -> None:
        for hibernation in self._world.hibernations_of[seat]:
            self._queue.add(hibernation.key)

    def _look_at_all(self) -> None:
        for key in self._world.hibernations:
            self._queue.add(key)

    async def _withdraw(self, seat: SeatKey) -> None:
        """Nothing may say Hibernated while the snapshot that it names is being replaced."""
        state = _State(Phase.PENDING, Verdict(False, "SnapshotChanging"))
        for key in [h.key for h in self._world.hibernations_of[seat]]:
            for _ in range(_MAX_CONFLICTS):
                h = self._world.hibernations.get(key)
                if h is None or h.metadata.deletion_timestamp or h.spec.desire is Desire.WAKE:
                    break
                self._jobs.setdefault(key, _Job(None)).target = None
                self._queue.add(key)
                if h.status.phase is not Phase.HIBERNATED or await self._write(h, state):
                    break

    async def _reconcile(self, key: Key) -> None:
        world, job = self._world, self._jobs.get(key)
        h = world.hibernations.get(key)
        if h is None or not self._mesh.shares.owns(h.seat):
            if not (job and job.running):
                self._jobs.pop(key, None)
            return
        deletes = h.spec.deletion_policy is DeletionPolicy.DELETE
        if not h.metadata.deletion_timestamp and deletes != (FINALIZER in h.metadata.finalizers):
            with contextlib.suppress(Conflict):
                await world.store.set_finalizer(h, deletes)
            self._queue.add(key)
        elif h.metadata.deletion_timestamp:
            await self._finalize(h, deletes=deletes and world.ruling(h.seat) is h)
        elif (state := self._state(h)) and not await self._write(h, state):
            self._queue.add_after(key, 0.05)

    def _state(self, h: Hibernation) -> _State | None:
        """None if its status holds as it is."""
        ruling, job, target = self._world.ruling(h.seat), self._jobs.get(h.key), _target(h)
        if ruling and ruling is not h:
            message = (
                f"the older {ruling.title} is for the same seat, and rules; delete one of them"
            )
            return _State(Phase.FAILED, Verdict(False, "Conflict", message))
        if h.seat.function not in self._world.functions:
            message = f'there is no function "{h.seat.function}"; apply it, or correct spec.seat'
            return _State(Phase.PENDING, Verdict(False, "FunctionNotFound", message))
        awake = h.spec.desire is Desire.HIBERNATE and h.seat in self._world.tenures
        if job is None:
            ready = ready_condition(h)
            if ready and ready.status == "True" and not awake:
                return None
        # A desire that is reversed midway first finishes the step under way.
        if job is None or (job.target != target and not job.running):
            job = self._jobs[h.key] = _Job(target)
        if job.outcome and job.outcome.verdict.holds and job.target == target:
            if not awake:
                return job.outcome
            job.outcome = None
        if not job.running:
            if (pause := job.backoff.until - monotonic()) > 0:
                self._queue.add_after(h.key, pause)
            else:
                self._begin(h, job)
        return self._progress(h, job)

    def _progress(self, h: Hibernation, job: _Job) -> _State:
        if job.outcome and job.target == _target(h):
            return job.outcome
        limit, phase = _DEADLINE_SECONDS[h.spec.desire], _UNDER_WAY[h.spec.desire]
        if (left := job.began + limit - monotonic()) > 0:
            self._queue.add_after(h.key, left)
            return _State(phase, Verdict(False, phase.value))
        message = f'it is not done after {limit} s, and goes on; see "hotseat describe seat"'
        return _State(Phase.FAILED, Verdict(False, "DeadlineExceeded", message))

    def _begin(self, h: Hibernation, job: _Job) -> None:
        async def run() -> None:
            if h.metadata.deletion_timestamp:
                await self._delete_snapshots(h)
                return
            job.outcome = await self._meet(h)
            if not job.outcome.verdict.holds:
                job.backoff = job.backoff.after_failure(monotonic())

        job.task = self._tasks.start(run())
        job.task.add_done_callback(lambda _: self._queue.add(h.key))

    async def _meet(self, h: Hibernation) -> _State:
        try:
            if h.spec.desire is Desire.WAKE:
                await self._commands.wake(h.seat, 0)
                message = "it was woken, and hibernates again when it is idle"
                return _State(Phase.AWAKE, Verdict(True, "Awake", message))
            tag = await self._commands.hibernate(h.seat)
            return _State(Phase.HIBERNATED, Verdict(True, "Hibernated"), tag)
        except (NotFound, InvalidInput) as error:
            if h.spec.desire is Desire.WAKE:
                return _State(Phase.FAILED, Verdict(False, "Invalid", str(error)))
            return _State(
                Phase.PENDING, Verdict(True, "NothingToSave", "it is held, and has no state")
            )
        except HotseatError as error:
            failed = "WakeFailed" if h.spec.desire is Desire.WAKE else "SnapshotFailed"
            reason = "WorkspaceLost" if isinstance(error, NotSaved) else failed
            return _State(Phase.FAILED, Verdict(False, reason, str(error)))

    async def _finalize(self, h: Hibernation, *, deletes: bool) -> None:
        job = self._jobs.get(h.key)
        if deletes and (job is None or job.target != _target(h)):
            if job and job.task:
                job.task.cancel()
            self._begin(h, job := _Job(_target(h)))
            self._jobs[h.key] = job
        if not (deletes and job and job.running):
            await self._world.store.set_finalizer(h, False)

    async def _delete_snapshots(self, h: Hibernation) -> None:
        """A store that fails never keeps the resource from going."""
        try:
            async with asyncio.timeout(_DELETE_SECONDS):
                await self._commands.delete(h.seat)
        except (HotseatError, TimeoutError) as error:
            cause = str(error) or f"the store did not answer within {_DELETE_SECONDS} s"
            message = f'{h.title} goes, but its snapshots stay: {cause}; use "hotseat delete seat"'
            self._world.record(h.seat, "SnapshotsKept", message, warning=True)

    async def _write(self, h: Hibernation, state: _State) -> bool:
        status = HibernationStatus(
            observed_generation=h.metadata.generation,
            conditions=conditions({"Ready": state.verdict}, h.status.conditions, now()),
            phase=state.phase,
            snapshot=state.snapshot,
        )
        if status == h.status:
            return True
        try:
            await self._world.store.write_status(replace(h, status=status))
        except Conflict:
            return False
        if state.phase is not h.status.phase:
            message = f"{h.title} is {state.phase}: {state.verdict.message}".removesuffix(": ")
            failed = state.phase is Phase.FAILED
            self._world.record(
                h.seat, f"Hibernation{state.phase}", message, hibernation=h.key.name, warning=failed
            )
        return True


def _target(h: Hibernation) -> tuple[str, int]:
    return h.metadata.uid, h.metadata.generation
