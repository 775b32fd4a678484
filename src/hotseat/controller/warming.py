"""The work of a pool's owner: starting and stopping unclaimed instances, and writing the status."""

from time import monotonic

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.controller.supply import Supply
from hotseat.controller.world import World
from hotseat.decisions.conditions import Verdict, conditions
from hotseat.decisions.pools import Stock, shortfall
from hotseat.model.errors import NoCapacity, StartFailed
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import (
    Isolation,
    Network,
    Pool,
    PoolSpec,
    PoolStatus,
    PoolVersion,
    Resources,
)
from hotseat.model.resources import ready_condition
from hotseat.model.values import now
from hotseat.reconcile.queue import WorkQueue

_SHORT_LIFE_SECONDS = 5
_COUNTS_SECONDS = 0.25
_SURPLUS_SECONDS = 2
_COUNTS = ("starting", "warm", "claimed", "warm_target")
_REASONS = {"StartFailed": StartFailed, "NoCapacity": NoCapacity}


def reported_failure(pool: Pool) -> StartFailed | None:
    """The failure that the pool's owner has written into its status."""
    ready = ready_condition(pool)
    if ready is None or ready.reason not in _REASONS:
        return None
    summary, _, detail = ready.message.partition("\n")
    return _REASONS[ready.reason](summary, detail)


class Warmer:
    def __init__(self, world: World, queue: WorkQueue[Key]) -> None:
        self._world = world
        self._queue = queue

    async def clear_out(self, key: Key, supply: Supply | None) -> None:
        """Retire the unclaimed instances that are outdated, dead or too slow."""
        world = self._world
        wanted = {supply.newest.revision, supply.current.revision} if supply else set()
        for instance in (*world.in_phase[key, Phase.STARTING], *world.in_phase[key, Phase.WARM]):
            if supply is None or instance.pool_revision not in wanted:
                await world.retire(instance)
            elif pool := world.pools.get(key):
                await self._check_health(pool, supply, instance)

    async def resize(self, pool: Pool, supply: Supply, waiting: int, *, shared: bool) -> None:
        """`shared` says that other controllers claim from the pool too."""
        world, version, spec = self._world, supply.current, pool.spec
        if supply.newest != version and self._trial_is_due(supply):
            # Where seats hold every place, the trial may pass the limit. No claim is given it.
            if world.in_pool.count(pool.key) < spec.max_instances or supply.full:
                await self._create(supply, supply.newest)
            else:
                spec = replace(spec, max_instances=spec.max_instances - 1)  # Free a place for it.

        warm, starting = (supply.unclaimed(p, version) for p in (Phase.WARM, Phase.STARTING))
        stock = Stock(world.in_pool.count(pool.key), len(warm), len(starting), waiting)
        failing = version.revision in supply.failures
        wanted = shortfall(
            spec,
            self._size(pool, supply),
            stock,
            failing=failing,
            proven=bool(supply.good) and not failing,
            max_starting=world.traits.max_starting,
        )
        if wanted >= 0:
            supply.surplus_since = None
        elif shared and stock.total <= spec.max_instances and not self._surplus_lasts(supply):
            return
        for instance in [*reversed(starting), *reversed(warm)][: max(0, -wanted)]:
            if instance.key not in supply.reserved:
                await world.retire(instance)
        if wanted == 1 and not waiting and not shared and (pause := supply.restoring_for()) > 0:
            self._queue.add_after(pool.key, pause)
            return
        for _ in range(wanted):
            if (pause := max(supply.pause(version), supply.calming_for())) > 0:
                self._queue.add_after(pool.key, pause)
                break
            await self._create(supply, version)

    async def write_status(self, supply: Supply) -> None:
        key, world = supply.key, self._world
        pool, count = world.pools.get(key), world.in_phase.count
        if pool is None:
            return
        verdicts = {"Ready": self._readiness(pool, supply)}
        if not world.traits.enforces_limits and (enforcement := self._enforcement(pool.spec)):
            verdicts["LimitsEnforced"] = enforcement
        status = PoolStatus(
            observed_generation=pool.metadata.generation,
            conditions=conditions(verdicts, pool.status.conditions, now()),
            starting=count((key, Phase.STARTING)),
            warm=count((key, Phase.WARM)),
            claimed=count((key, Phase.CLAIMED)) + count((key, Phase.SERVING)),
            warm_target=supply.size or 0,
            last_good=supply.good,
        )
        counts = {name: getattr(pool.status, name) for name in _COUNTS}
        if status == pool.status:
            return
        # Counts alone change with every claim, and are not worth a write each time.
        pause = supply.status_written_at + _COUNTS_SECONDS - monotonic()
        if pause > 0 and replace(status, **counts) == pool.status:
            self._queue.add_after(key, pause)
            return
        supply.status_written_at = monotonic()
        try:
            await world.store.write_status(replace(pool, status=status))
        except Conflict:
            self._queue.add_after(key, _COUNTS_SECONDS)

    def _enforcement(self, spec: PoolSpec) -> Verdict | None:
        """On one machine. None for a pool that has no limits to speak of."""
        limited = spec.resources != Resources()
        if spec.isolation is Isolation.BUBBLEWRAP:
            if gaps := self._world.traits.unenforced(spec):
                return Verdict(False, "NoCgroup", gaps)
            return Verdict(True, "Cgroup") if limited else None
        if limited or spec.network is Network.NONE:
            message = "resources and network are not enforced on plain processes"
            return Verdict(False, "NoIsolation", f"{message}; set isolation: bubblewrap")
        return None

    def _size(self, pool: Pool, supply: Supply) -> int:
        warm, demand, moment = pool.spec.warm, supply.demand, monotonic()
        before, size = supply.size, demand.size(warm, moment)
        supply.size = size
        peak, lapses_in = demand.peak(warm, moment)
        if size > warm.min:
            self._queue.add_after(pool.key, lapses_in)
        if before not in (None, size) and (warm.max or 0) > warm.min:
            message = (
                f"keeping {size} warm instead of {before}: an instance takes "
                f"{demand.start_seconds * 1000:.0f} ms to start, and the most claims within "
                f"such a time in the last {warm.down_after} were {peak}"
            )
            self._world.record(pool.key, "Resized", message)
        return size

    async def _check_health(self, pool: Pool, supply: Supply, instance: Instance) -> None:
        age = (now() - instance.since).total_seconds()
        timeout = pool.spec.start_timeout
        if instance.phase is Phase.WARM:
            if instance.ended is None:
                return
            output = await self._world.last_words(instance)
            lost = f"a warm instance {instance.ended}\n{output}".rstrip()
            self._world.record(pool.key, "InstanceLost", lost, instance=instance, warning=True)
            if age < _SHORT_LIFE_SECONDS:
                supply.back_off(instance.pool_revision)
        elif instance.ended is None and age < timeout.seconds:
            self._queue.add_after(pool.key, timeout.seconds - age)
            return
        else:
            cause = instance.ended or f"was not ready within startTimeout ({timeout})"
            output = await self._world.backend.last_output(instance)
            failure = StartFailed(f"an instance {cause}", output)
            self._note_failure(supply, instance.pool_revision, failure)
        await self._world.retire(instance)

    def _note_failure(self, supply: Supply, revision: str, failure: StartFailed) -> None:
        if revision not in supply.failures:
            kept = supply.current == supply.good and supply.current.revision != revision
            outlook = "; the last good version keeps serving" if kept else ""
            message = f"{failure.summary}{outlook}\n{failure.detail}".rstrip()
            self._world.record(supply.key, _reason(failure), message, warning=True)
        supply.failures[revision] = failure
        supply.back_off(revision)

    def _surplus_lasts(self, supply: Supply) -> bool:
        """What looks like a surplus may be what another controller is just about to claim."""
        supply.surplus_since = supply.surplus_since or monotonic()
        left = supply.surplus_since + _SURPLUS_SECONDS - monotonic()
        if left > 0:
            self._queue.add_after(supply.key, left)
        return left <= 0

    def _trial_is_due(self, supply: Supply) -> bool:
        pause = supply.pause(supply.newest)
        if pause > 0:
            self._queue.add_after(supply.key, pause)
        return pause <= 0 and not supply.unclaimed(Phase.STARTING, supply.newest)

    async def _create(self, supply: Supply, version: PoolVersion) -> None:
        try:
            await self._world.backend.create(supply.key, version)
        except StartFailed as failure:
            self._note_failure(supply, version.revision, failure)
            self._queue.add(supply.key)

    def _readiness(self, pool: Pool, supply: Supply) -> Verdict:
        if failure := supply.failures.get(supply.newest.revision):
            return Verdict(False, _reason(failure), str(failure))
        if supply.good != supply.newest:
            return Verdict(False, "Starting")
        # Once filled it stays ready: a claim is no reason to report a problem.
        before = ready_condition(pool)
        has_room = self._world.in_pool.count(pool.key) < pool.spec.max_instances
        short = len(supply.unclaimed(Phase.WARM, supply.newest)) < pool.spec.warm.min
        filling = short and (has_room or supply.unclaimed(Phase.STARTING, supply.newest))
        if filling and not (before and before.status == "True"):
            return Verdict(False, "Starting")
        return Verdict(True, "Warm")


def _reason(failure: StartFailed) -> str:
    return "NoCapacity" if isinstance(failure, NoCapacity) else "StartFailed"
