"""What a controller knows of one pool."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic, time

from hotseat.controller.measures import ClaimCounts
from hotseat.controller.world import World
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.pools import Demand
from hotseat.model.errors import StartFailed
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Isolation, Network, PoolSpec, PoolVersion
from hotseat.model.values import now

Waiter = asyncio.Future[Instance]

# Warming a pool with `memorySnapshots` takes as much of the processor as a restore does.
_RESTORING_MEMORY_SECONDS = 2
_RESTORING_FILES_SECONDS = 0.1
# Two controllers that both own a pool each stop what the other starts, as fast as they can.
_MOST_CUT_SHORT = 16
_CUT_SHORT_SECONDS = 2


class Line:
    """The claims that wait here: by rank, and within a rank in the order that they came."""

    def __init__(self) -> None:
        self._ranks: dict[int, dict[Waiter, float]] = {}  # with when each came

    def __len__(self) -> int:
        return sum(map(len, self._ranks.values()))

    def counts(self) -> dict[int, int]:
        return {rank: len(waiters) for rank, waiters in self._ranks.items()}

    def firsts(self) -> dict[int, float]:
        """When the first of each rank came, by the clock that controllers have in common."""
        return {rank: next(iter(waiters.values())) for rank, waiters in self._ranks.items()}

    def join(self, rank: int, waiter: Waiter) -> None:
        self._ranks.setdefault(rank, {})[waiter] = time()

    def leave(self, rank: int, waiter: Waiter) -> bool:
        """False if it was not in line."""
        if waiter not in self._ranks.get(rank, ()):
            return False
        del self._ranks[rank][waiter]
        if not self._ranks[rank]:
            del self._ranks[rank]
        return True

    def first(self) -> tuple[int, Waiter] | None:
        while self._ranks:
            rank = min(self._ranks)
            waiter = next(iter(self._ranks[rank]))
            if not waiter.cancelled():
                return rank, waiter
            self.leave(rank, waiter)
        return None


@dataclass
class Supply:
    """`good` is the newest version that has turned warm. Claims get it until `newest` does too,
    unless it is less isolated."""

    world: World
    key: Key
    newest: PoolVersion
    good: PoolVersion | None
    waiters: Line = field(default_factory=Line)
    demand: Demand = field(default_factory=Demand)
    claims: ClaimCounts = field(default_factory=ClaimCounts)
    size: int | None = None  # how many its owner last meant to keep warm
    reserved: set[Key] = field(default_factory=set)
    reserved_elsewhere: set[Key] = field(default_factory=set)
    contested: set[Key] = field(default_factory=set)  # were reserved in vain, so they come last
    failures: dict[str, StartFailed] = field(default_factory=dict)  # by revision
    backoffs: dict[str, Backoff] = field(default_factory=dict)
    cut_short: deque[float] = field(default_factory=lambda: deque(maxlen=_MOST_CUT_SHORT))
    surplus_since: float | None = None
    status_written_at: float = -math.inf
    announced: tuple[object, ...] = ()

    @property
    def current(self) -> PoolVersion:
        good = self.good
        return good if good and not _is_laxer(good.spec, self.newest.spec) else self.newest

    @property
    def full(self) -> bool:
        """Whether a claim must wait for some seat to give up an instance."""
        return self.places <= 0

    @property
    def places(self) -> int:
        """How many more instances could be claimed, warm or not."""
        phases = Phase.CLAIMED, Phase.SERVING, Phase.DRAINING
        held = sum(self.world.in_phase.count((self.key, phase)) for phase in phases)
        pool = self.world.pools.get(self.key)
        return pool.spec.max_instances - held if pool else 1

    def unclaimed(self, phase: Phase, version: PoolVersion) -> list[Instance]:
        return list(self.each_unclaimed(phase, version))

    def each_unclaimed(self, phase: Phase, version: PoolVersion) -> Iterator[Instance]:
        """Lazy, so that a claim does not pay for the size of its pool."""
        return (
            i
            for i in self.world.in_phase[self.key, phase]
            if not i.ended and i.pool_revision == version.revision and i.key not in self.reserved
            if i.key not in self.reserved_elsewhere
        )

    def restoring_for(self) -> float:
        """Seconds for which a refill gives way to a claim that may be restoring state."""
        memory = self.current.spec.memory_snapshots
        claimed = self.world.in_phase[self.key, Phase.CLAIMED]
        ages = ((now() - i.since).total_seconds() for i in claimed if memory or i.epoch)
        longest = _RESTORING_MEMORY_SECONDS if memory else _RESTORING_FILES_SECONDS
        return longest - max(ages, default=math.inf)

    def pause(self, version: PoolVersion) -> float:
        """Seconds until this version may be started again."""
        return self.backoffs.get(version.revision, Backoff()).until - monotonic()

    def calming_for(self) -> float:
        """Seconds for which nothing is started, as many were stopped before they turned warm."""
        if len(self.cut_short) < _MOST_CUT_SHORT:
            return 0
        return self.cut_short[0] + _CUT_SHORT_SECONDS - monotonic()

    def back_off(self, revision: str) -> None:
        self.backoffs[revision] = self.backoffs.get(revision, Backoff()).after_failure(monotonic())


def _is_laxer(old: PoolSpec, new: PoolSpec) -> bool:
    return new.isolation is Isolation.BUBBLEWRAP and (
        old.isolation is Isolation.NONE
        or (new.network is Network.NONE and old.network != new.network)
    )
