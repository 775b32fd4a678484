"""Hands out each pool's warm instances: first to the seats that have fewest, then in order."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from time import monotonic

from hotseat.controller.measures import ClaimCounts
from hotseat.controller.mesh import Mesh
from hotseat.controller.supply import Line, Supply
from hotseat.controller.warming import Warmer, reported_failure
from hotseat.controller.world import World
from hotseat.decisions.lines import Place, Standing, standing_of
from hotseat.decisions.versions import pool_version
from hotseat.model.errors import NoCapacity, StartFailed
from hotseat.model.implied import is_implied
from hotseat.model.instances import Instance, Phase, Start
from hotseat.model.keys import Key
from hotseat.model.pools import Pool, PoolVersion
from hotseat.model.resources import ready_condition, respecified
from hotseat.model.values import now

# A refill competes for the processor with the claim that caused it, and that has someone waiting.
_REFILL_DELAY_SECONDS = 0.025
_HINT_SECONDS = 1.0


class PoolFailed(StartFailed):
    """The pool has no instance to give. That says nothing about the function that asked."""

    def __init__(self, pool: Key, cause: StartFailed) -> None:
        super().__init__(f'its pool "{pool}" cannot start instances: {cause.summary}', cause.detail)
        self.no_room = isinstance(cause, NoCapacity)


class Pools:
    """Every controller claims from a pool. Only its owner keeps it warm."""

    def __init__(self, world: World, mesh: Mesh) -> None:
        self.on_change: list[Callable[[Key], None]] = []  # in what the pool can supply
        self.on_wait: list[Callable[[Key], None]] = []  # a pool has changed while claims wait
        self._world = world
        self._mesh = mesh
        self._supplies: dict[Key, Supply] = {}
        self._queue = world.work_queue("pool", self._reconcile)
        self._warmer = Warmer(world, self._queue)

    def start(self) -> None:
        self._world.pools.listen(self._pool_changed)
        self._world.instances.listen(self._instance_changed)
        self._mesh.on_reserved.append(self._reserved_elsewhere)
        self._mesh.wants.on_change.append(self._wants_changed)
        self._mesh.wanted_since.on_change.append(self._wants_changed)
        self._mesh.shares.on_change.append(self._shares_changed)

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
        """What is wrong with a pool that has tried, and has never had a warm instance."""
        supply = self._supplies[key]
        failure = supply.failures.get(supply.newest.revision)
        return None if supply.good or isinstance(failure, NoCapacity) else failure

    def full(self, key: Key) -> bool:
        return key in self._supplies and self._supplies[key].full

    def places(self, key: Key) -> int:
        """How many more claims the pool has room for, after those that are being written."""
        supply, instances = self._supplies.get(key), self._world.instances
        if supply is None:
            return 0
        reserved = (instances.get(k) for k in supply.reserved | supply.reserved_elsewhere)
        return supply.places - sum(bool(i and i.phase is Phase.WARM) for i in reserved)

    def start_seconds(self, key: Key) -> float:
        return self._supplies[key].demand.start_seconds if key in self._supplies else 0

    def claims(self, key: Key) -> ClaimCounts:
        """What is counted for a pool that has gone is dropped."""
        return self._supplies[key].claims if key in self._supplies else ClaimCounts()

    def waiting_here(self, key: Key) -> int:
        return len(self._supplies[key].waiters) if key in self._supplies else 0

    @contextlib.asynccontextmanager
    async def reserve(self, key: Key, rank: int) -> AsyncIterator[tuple[Instance, Start]]:
        """A warm instance that no other claim here tries meanwhile. Raises PoolFailed."""
        supply = self._supplies.get(key)
        if supply is None:
            raise PoolFailed(key, StartFailed("it does not exist"))
        waiter: asyncio.Future[Instance] = asyncio.get_running_loop().create_future()
        supply.waiters.join(rank, waiter)
        try:
            self._hand_out(supply)
            start = Start.CLAIMED if waiter.done() else Start.COLD
            if not waiter.done():
                self._queue.add(key)
                await _wait_counted(supply, waiter)
            warm = waiter.result()
            supply.claims.fallbacks += not self._mesh.shares.owns(warm.key)
            yield warm, start
        finally:
            served = not supply.waiters.leave(rank, waiter)
            if served and not waiter.cancelled() and not waiter.exception():
                tried = waiter.result().key
                supply.reserved.discard(tried)
                if (still := self._world.instances.get(tried)) and still.phase is Phase.WARM:
                    supply.contested.add(tried)
            self._hand_out(supply)
            self._queue.add_after(key, 0 if supply.waiters else _REFILL_DELAY_SECONDS)

    def _hand_out(self, supply: Supply) -> None:
        key, version, waiters = supply.key, supply.current, supply.waiters
        if waiters and not supply.full:
            candidates: Iterator[Instance] = iter(())
            for_standing = None
            while first := waiters.first():
                rank, waiter = first
                if (standing := self._standing(supply, rank)) != for_standing:
                    candidates, for_standing = self._candidates(supply, standing), standing
                instance = next(candidates, None)
                if instance is None:
                    break
                supply.reserved.add(instance.key)
                self._mesh.share_reservation(instance.key)
                waiters.leave(rank, waiter)
                waiter.set_result(instance)
        failure = supply.failures.get(version.revision)
        about_to_try = self._mesh.shares.owns(key) and supply.pause(version) <= 0
        if failure and not about_to_try and not supply.unclaimed(Phase.STARTING, version):
            _fail_waiters(supply, failure)
        self._post(key, waiters)

    def _post(self, key: Key, waiters: Line) -> None:
        self._mesh.wanted_since.post(key, waiters.firsts())
        self._mesh.wants.post(key, waiters.counts())

    def _standing(self, supply: Supply, rank: int) -> Standing:
        mesh, key = self._mesh, supply.key
        place = Place(rank, supply.waiters.firsts()[rank], mesh.shares.me)
        return standing_of(place, mesh.wants.at(key), mesh.wanted_since.at(key))

    def _candidates(self, supply: Supply, standing: Standing) -> Iterator[Instance]:
        """Leaves enough for the claims that are ahead at other controllers."""
        ahead, rivals = standing
        spare = len(supply.unclaimed(Phase.WARM, supply.current)) - ahead if ahead else None

        def in_order() -> Iterator[Instance]:
            warm, last = supply.each_unclaimed(Phase.WARM, supply.current), []
            for instance in self._mesh.shares.candidates(warm, rivals):
                if instance.key in supply.contested:
                    last.append(instance)
                else:
                    yield instance
            yield from last

        return itertools.islice(in_order(), None if spare is None else max(0, spare))

    def _wants_changed(self, key: Key, author: str) -> None:
        if author != self._mesh.shares.me:
            self._look_at(key)

    def _waiting(self, key: Key) -> int:
        """The claims that wait at all controllers."""
        return sum(sum(by_rank.values()) for by_rank in self._mesh.wants.at(key).values())

    def _reserved_elsewhere(self, key: Key) -> None:
        """Word from a peer outruns the watch. Without it, each controller that is short would try
        the one warm instance in turn."""
        instance = self._world.instances.get(key)
        supply = self._supplies.get(instance.pool) if instance else None
        if supply is None:
            return

        def lapse() -> None:
            supply.reserved_elsewhere.discard(key)
            if (still := self._world.instances.get(key)) and still.phase is Phase.WARM:
                self._look_at(supply.key)

        supply.reserved_elsewhere.add(key)
        asyncio.get_running_loop().call_later(_HINT_SECONDS, lapse)

    def _look_at(self, key: Key) -> None:
        # At once: the reconciler may be in the middle of a slow write.
        if supply := self._supplies.get(key):
            self._hand_out(supply)
        self._queue.add(key)

    def _shares_changed(self) -> None:
        for key in {*self._supplies, *self._world.in_pool.groups()}:
            self._look_at(key)

    def _pool_changed(self, old: Pool | None, new: Pool | None) -> None:
        if old and (new is None or new.metadata.uid != old.metadata.uid):
            _fail_waiters(self._supplies.pop(old.key), StartFailed("it was deleted"))
            self._post(old.key, Line())
        pool = new or old
        assert pool is not None
        if new is not None:
            if new.key not in self._supplies:
                self._supplies[new.key] = Supply(
                    self._world, new.key, pool_version(new), new.status.last_good
                )
            elif old and respecified(old, new):
                self._supplies[new.key].newest = pool_version(new)
            elif self._mesh.shares.owns(new.key):
                return
            if not self._mesh.shares.owns(new.key):
                _learn_from_status(self._supplies[new.key], old, new)
        self._look_at(pool.key)
        self._announce(pool.key)

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        instance = new or old
        assert instance is not None
        supply, revision = self._supplies.get(instance.pool), instance.pool_revision
        if supply and not (new and new.phase is Phase.WARM):
            supply.contested.discard(instance.key)
        if supply and old and new:
            self._measure(supply, old, new)
        if new is not None and new.alive_in(Phase.CLAIMED, Phase.SERVING):
            self._queue.add_after(instance.pool, _REFILL_DELAY_SECONDS)
            return
        if supply and new and new.alive_in(Phase.WARM) and (not old or old.phase is Phase.STARTING):
            supply.failures.pop(revision, None)
            if revision == supply.newest.revision:
                supply.good = supply.newest
        elif supply and not new and isinstance(supply.failures.get(revision), NoCapacity):
            supply.backoffs.pop(revision, None)  # It has just made room.
        self._look_at(instance.pool)

    def _measure(self, supply: Supply, old: Instance, new: Instance) -> None:
        if old.phase is Phase.STARTING and new.phase is Phase.WARM:
            took = (now() - new.created_at).total_seconds()
            supply.demand.started(max(0, took) + _REFILL_DELAY_SECONDS)
        elif old.phase is Phase.STARTING and new.phase is Phase.DRAINING:
            if not new.ended and new.pool_revision == supply.current.revision:
                supply.cut_short.append(monotonic())
        elif new.claim and not old.claim:
            # Those who wait for want of a place would not be helped by more warm instances.
            waiting = min(self._waiting(supply.key), max(0, supply.places))
            supply.demand.claimed(monotonic(), waiting)

    async def _reconcile(self, key: Key) -> None:
        world, supply, owner = self._world, self._supplies.get(key), self._mesh.shares.owns(key)
        if key in world.pools and is_implied(world.pools[key]):
            owner = False  # Somebody else keeps it warm, and it is never full.
        if owner:
            await self._warmer.clear_out(key, supply)
        wanted = {supply.newest.revision, supply.current.revision} if supply else set()
        if supply is not None and (pool := world.pools.get(key)):
            self._hand_out(supply)
            self._announce(key)
            if owner:
                waiting = self._waiting(key)
                for listener in self.on_wait if waiting else ():
                    listener(key)
                await self._warmer.resize(
                    pool, supply, waiting, shared=bool(self._mesh.shares.linked)
                )
                await self._warmer.write_status(supply)
            wanted |= {supply.newest.revision}
            supply.failures = {r: f for r, f in supply.failures.items() if r in wanted}
            supply.backoffs = {r: b for r, b in supply.backoffs.items() if r in wanted}
        # A fork parent outlives its children, to tell how each ended.
        await world.backend.prune(key, wanted.union(world.revisions_in[key]))

    def _announce(self, key: Key) -> None:
        if supply := self._supplies.get(key):
            news = (supply.current, supply.newest, self.updating(key), bool(self.broken(key)))
            if news == supply.announced:
                return
            supply.announced = news
        for listener in self.on_change:
            listener(key)


async def _wait_counted(supply: Supply, waiter: asyncio.Future[Instance]) -> None:
    began = monotonic()
    try:
        await waiter
    finally:
        supply.claims.waits.observe(monotonic() - began)


def _learn_from_status(supply: Supply, old: Pool | None, new: Pool) -> None:
    if new.status.last_good and (supply.good is None or new.status.last_good == supply.newest):
        supply.good = new.status.last_good
    if old is None or ready_condition(old) != ready_condition(new):
        failure = reported_failure(new)
        supply.failures = {supply.newest.revision: failure} if failure else {}


def _fail_waiters(supply: Supply, failure: StartFailed) -> None:
    while first := supply.waiters.first():
        supply.waiters.leave(*first)
        first[1].set_exception(PoolFailed(supply.key, failure))
