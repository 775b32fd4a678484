"""Keeps each pool warm, and hands its instances out in the order asked."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from time import monotonic

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.controller.world import World
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.conditions import Verdict, conditions
from hotseat.decisions.pools import Stock, shortfall
from hotseat.decisions.versions import pool_version
from hotseat.model.errors import StartFailed
from hotseat.model.instances import Instance, Phase, Start
from hotseat.model.keys import Key
from hotseat.model.resources import (
    Network,
    Pool,
    PoolStatus,
    PoolVersion,
    Resources,
    ready_condition,
)
from hotseat.model.values import now
from hotseat.reconcile.queue import WorkQueue

# A refill competes for the processor with the claim that caused it, and that has someone waiting.
_REFILL_DELAY_SECONDS = 0.025
_SHORT_LIFE_SECONDS = 5


class PoolFailed(StartFailed):
    """The pool has no instance to give. That says nothing about the function that asked."""


@dataclass
class _Supply:
    """`good` is the newest version that has turned warm. Claims get it until `newest` does too."""

    newest: PoolVersion
    good: PoolVersion | None
    waiters: deque[asyncio.Future[Instance]] = field(default_factory=deque)
    reserved: set[Key] = field(default_factory=set)
    failures: dict[str, StartFailed] = field(default_factory=dict)
    backoffs: dict[str, Backoff] = field(default_factory=dict)
    announced: tuple[object, ...] = ()

    @property
    def current(self) -> PoolVersion:
        return self.good or self.newest

    def paused_until(self, version: PoolVersion) -> float:
        return self.backoffs.get(version.revision, Backoff()).until


class Pools:
    def __init__(self, world: World) -> None:
        self.on_change: list[Callable[[Key], None]] = []  # in what the pool can supply
        self._world = world
        self._supplies: dict[Key, _Supply] = {}
        self._queue = WorkQueue("pool", self._reconcile)

    def start(self) -> None:
        self._world.pools.listen(self._pool_changed)
        self._world.instances.listen(self._instance_changed)

    async def close(self) -> None:
        await self._queue.close()

    def current(self, key: Key) -> PoolVersion | None:
        """The version that a claim would get."""
        return self._supplies[key].current if key in self._supplies else None

    def updating(self, key: Key) -> bool:
        """Whether a new version is on trial, and has neither turned warm nor failed."""
        supply = self._supplies[key]
        return supply.newest != supply.good and supply.newest.revision not in supply.failures

    def broken(self, key: Key) -> StartFailed | None:
        """Why the pool has never had a warm instance, if it has tried."""
        supply = self._supplies[key]
        return None if supply.good else supply.failures.get(supply.newest.revision)

    def full(self, key: Key) -> bool:
        """Whether a claim must wait for some seat to give up an instance."""
        pool, count = self._world.pools.get(key), self._world.in_phase.count
        held = count((key, Phase.CLAIMED)) + count((key, Phase.SERVING))
        return pool is not None and held + count((key, Phase.DRAINING)) >= pool.spec.max_instances

    @contextlib.asynccontextmanager
    async def reserve(self, key: Key) -> AsyncIterator[tuple[Instance, Start]]:
        """A warm instance that no other claim tries, nor the pool stops. Raises PoolFailed."""
        supply = self._supplies.get(key)
        if supply is None:
            raise PoolFailed(f'its pool "{key}" does not exist')
        waiter: asyncio.Future[Instance] = asyncio.get_running_loop().create_future()
        supply.waiters.append(waiter)
        try:
            self._hand_out(key, supply)
            start = Start.CLAIMED if waiter.done() else Start.COLD
            if not waiter.done():
                self._queue.add(key)
            yield await waiter, start
        finally:
            if waiter in supply.waiters:
                supply.waiters.remove(waiter)
            elif not waiter.cancelled() and not waiter.exception():
                supply.reserved.discard(waiter.result().key)
            self._queue.add_after(key, 0 if supply.waiters else _REFILL_DELAY_SECONDS)

    def _pool_changed(self, old: Pool | None, new: Pool | None) -> None:
        if new is None:
            assert old is not None
            self._fail_waiters(self._supplies.pop(old.key), StartFailed("it was deleted"), old.key)
            new = old
        elif old is None:
            self._supplies[new.key] = _Supply(pool_version(new), new.status.last_good)
        elif new.metadata.generation != old.metadata.generation:
            self._supplies[new.key].newest = pool_version(new)
        else:
            return
        self._queue.add(new.key)
        self._announce(new.key)

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        instance = new or old
        assert instance is not None
        if new is not None and new.alive_in(Phase.CLAIMED, Phase.SERVING):
            self._queue.add_after(instance.pool, _REFILL_DELAY_SECONDS)
            return
        supply = self._supplies.get(instance.pool)
        turned_warm = new and new.alive_in(Phase.WARM) and (not old or old.phase is Phase.STARTING)
        if supply is not None and turned_warm:
            supply.failures.pop(instance.pool_revision, None)
            if instance.pool_revision == supply.newest.revision:
                supply.good = supply.newest
        self._queue.add(instance.pool)

    async def _reconcile(self, key: Key) -> None:
        world, supply = self._world, self._supplies.get(key)
        versions = {supply.newest.revision, supply.current.revision} if supply else set()
        for instance in (*world.in_phase[key, Phase.STARTING], *world.in_phase[key, Phase.WARM]):
            if supply is None or instance.pool_revision not in versions:
                await world.retire(instance)
            else:
                await self._check_health(supply, instance)
        if supply is not None and key in world.pools:
            self._hand_out(key, supply)
            await self._resize(world.pools[key], supply)
            self._announce(key)
            await self._write_status(key, supply)
            supply.failures = {r: f for r, f in supply.failures.items() if r in versions}
            supply.backoffs = {r: b for r, b in supply.backoffs.items() if r in versions}
        # A parent outlives its children, to tell how each ended.
        in_use = {revision for pool, revision in world.of_revision.groups() if pool == key}
        await world.backend.prune(key, versions | in_use)

    async def _check_health(self, supply: _Supply, instance: Instance) -> None:
        pool = self._world.pools.get(instance.pool)
        if pool is None:
            return
        age = (now() - instance.since).total_seconds()
        timeout = pool.spec.start_timeout
        if instance.phase is Phase.WARM:
            if instance.ended is None:
                return
            failure = await self._explain(instance, f"a warm instance {instance.ended}")
            self._world.record(
                pool.key, "InstanceLost", str(failure), instance=instance, warning=True
            )
            if age < _SHORT_LIFE_SECONDS:
                _back_off(supply, instance.pool_revision)
        elif instance.ended is None and age < timeout.seconds:
            self._queue.add_after(pool.key, timeout.seconds - age)
            return
        else:
            cause = instance.ended or f"was not ready within startTimeout ({timeout})"
            failure = await self._explain(instance, f"an instance {cause}")
            self._note_failure(pool.key, supply, instance.pool_revision, failure)
        await self._world.retire(instance)

    async def _explain(self, instance: Instance, summary: str) -> StartFailed:
        return StartFailed(summary, await self._world.backend.last_output(instance))

    def _note_failure(self, key: Key, supply: _Supply, revision: str, failure: StartFailed) -> None:
        if revision not in supply.failures:
            kept = supply.good and supply.good.revision != revision
            outlook = "; the last good version keeps serving" if kept else ""
            message = f"{failure.summary}{outlook}\n{failure.detail}".rstrip()
            self._world.record(key, "StartFailed", message, warning=True)
        supply.failures[revision] = failure
        _back_off(supply, revision)

    def _unclaimed(self, key: Key, phase: Phase, version: PoolVersion) -> list[Instance]:
        reserved = self._supplies[key].reserved if key in self._supplies else ()
        return [
            i
            for i in self._world.in_phase[key, phase]
            if i.ended is None and i.pool_revision == version.revision and i.key not in reserved
        ]

    def _hand_out(self, key: Key, supply: _Supply) -> None:
        version = supply.current
        warm = deque(self._unclaimed(key, Phase.WARM, version))
        while warm and supply.waiters and not self.full(key):
            if not supply.waiters[0].cancelled():
                supply.reserved.add(warm[0].key)
                supply.waiters[0].set_result(warm.popleft())
            supply.waiters.popleft()
        failure = supply.failures.get(version.revision)
        paused = monotonic() < supply.paused_until(version)
        if failure and paused and not self._unclaimed(key, Phase.STARTING, version):
            self._fail_waiters(supply, failure, key)

    def _fail_waiters(self, supply: _Supply, failure: StartFailed, key: Key) -> None:
        while supply.waiters:
            waiter = supply.waiters.popleft()
            if not waiter.cancelled():
                summary = f'its pool "{key}" cannot start instances: {failure.summary}'
                waiter.set_exception(PoolFailed(summary, failure.detail))

    async def _resize(self, pool: Pool, supply: _Supply) -> None:
        world, key, version = self._world, pool.key, supply.current
        warm = self._unclaimed(key, Phase.WARM, version)
        starting = self._unclaimed(key, Phase.STARTING, version)
        total = world.in_pool.count(key)
        stock = Stock(total, len(warm), len(starting), len(supply.waiters))
        spec = pool.spec
        if supply.newest != version and self._trial_is_due(key, supply):
            # Where seats hold every place, the trial may pass the limit. No claim is given it.
            if total < spec.max_instances or self.full(key):
                await self._create(key, supply, supply.newest)
                stock = stock._replace(total=total + 1)
            else:
                # Free a place for the trial, and keep it free.
                spec = replace(spec, max_instances=spec.max_instances - 1)
        change = shortfall(
            spec, stock, failing=version.revision in supply.failures, proven=bool(supply.good)
        )
        if change < 0:
            for instance in [*starting, *reversed(warm)][:-change]:
                if instance.key not in supply.reserved:
                    await world.retire(instance)
        elif (pause := supply.paused_until(version) - monotonic()) > 0:
            self._queue.add_after(key, pause)
        else:
            for _ in range(change):
                await self._create(key, supply, version)

    def _trial_is_due(self, key: Key, supply: _Supply) -> bool:
        pause = supply.paused_until(supply.newest) - monotonic()
        if pause > 0:
            self._queue.add_after(key, pause)
        return pause <= 0 and not self._unclaimed(key, Phase.STARTING, supply.newest)

    async def _create(self, key: Key, supply: _Supply, version: PoolVersion) -> None:
        try:
            await self._world.backend.create(key, version)
        except StartFailed as failure:
            self._note_failure(key, supply, version.revision, failure)
            self._queue.add(key)

    def _announce(self, key: Key) -> None:
        if supply := self._supplies.get(key):
            news = (supply.current, supply.newest, self.updating(key), bool(self.broken(key)))
            if news == supply.announced:
                return
            supply.announced = news
        for listener in self.on_change:
            listener(key)

    async def _write_status(self, key: Key, supply: _Supply) -> None:
        pool, count = self._world.pools.get(key), self._world.in_phase.count
        if pool is None:
            return
        verdicts = {"Ready": self._readiness(pool, supply)}
        if pool.spec.resources != Resources() or pool.spec.network is Network.NONE:
            verdicts["LimitsEnforced"] = Verdict(
                False, "NoIsolation", "resources and network are not enforced on plain processes"
            )
        status = PoolStatus(
            observed_generation=pool.metadata.generation,
            conditions=conditions(verdicts, pool.status.conditions, now()),
            starting=count((key, Phase.STARTING)),
            warm=count((key, Phase.WARM)),
            claimed=count((key, Phase.CLAIMED)) + count((key, Phase.SERVING)),
            last_good=supply.good,
        )
        if status != pool.status:
            try:
                await self._world.store.write_status(replace(pool, status=status))
            except Conflict:
                self._queue.add(key)

    def _readiness(self, pool: Pool, supply: _Supply) -> Verdict:
        if failure := supply.failures.get(supply.newest.revision):
            return Verdict(False, "StartFailed", str(failure))
        has_room = self._world.in_pool.count(pool.key) < pool.spec.max_instances
        if supply.good != supply.newest:
            return Verdict(False, "Starting")
        # Once filled it stays ready: a claim is no reason to report a problem.
        before = ready_condition(pool)
        warm = len(self._unclaimed(pool.key, Phase.WARM, supply.newest))
        starting = self._unclaimed(pool.key, Phase.STARTING, supply.newest)
        filling = warm < pool.spec.warm.min and (has_room or starting)
        if filling and not (before and before.status == "True"):
            return Verdict(False, "Starting")
        return Verdict(True, "Warm")


def _back_off(supply: _Supply, revision: str) -> None:
    supply.backoffs[revision] = supply.backoffs.get(revision, Backoff()).after_failure(monotonic())
