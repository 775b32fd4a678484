"""The series of each pool."""

from collections.abc import Iterator

from hotseat.controller.metrics import catalogue as m
from hotseat.controller.metrics.exposition import Sample, Section, write
from hotseat.controller.pools import Pools
from hotseat.controller.world import World
from hotseat.model.instances import Phase
from hotseat.model.keys import Key


class PoolSeries:
    def __init__(self, world: World, pools: Pools) -> None:
        self.section = Section("pool", world.pools, lambda key: list(self._samples(key)), write)
        self._world = world
        self._pools = pools
        self._living = world.instances.index(lambda i: None if i.ended else (i.pool, i.phase))

    def _samples(self, key: Key) -> Iterator[Sample]:
        pool, claims = self._world.pools.get(key), self._pools.claims(key)
        if pool is None:
            return
        for phase in Phase:
            yield m.INSTANCES, (phase,), self._living.count((key, phase))
        yield m.POOL_MAX, (), pool.spec.max_instances
        yield m.POOL_WARM_TARGET, (), pool.status.warm_target
        yield m.CLAIM_ATTEMPTS, ("won",), claims.won
        yield m.CLAIM_ATTEMPTS, ("conflict",), claims.conflicts
        yield m.CLAIM_ATTEMPTS, ("error",), claims.errors
        yield m.CLAIM_FALLBACKS, (), claims.fallbacks
        yield m.CLAIM_WAITS, (), claims.waits.spread()
        yield m.CLAIM_DURATION, (), claims.starts.spread()
        yield m.CLAIMS_WAITING, (), self._pools.waiting_here(key)
