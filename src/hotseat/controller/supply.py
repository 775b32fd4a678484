"""What a controller knows of one pool."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic

from hotseat.controller.world import World
from hotseat.decisions.backoff import Backoff
from hotseat.model.errors import StartFailed
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.resources import PoolVersion


@dataclass
class Supply:
    """`good` is the newest version that has turned warm. Claims get it until `newest` does too."""

    world: World
    key: Key
    newest: PoolVersion
    good: PoolVersion | None
    waiters: deque[asyncio.Future[Instance]] = field(default_factory=deque)
    reserved: set[Key] = field(default_factory=set)
    reserved_elsewhere: set[Key] = field(default_factory=set)
    contested: set[Key] = field(default_factory=set)  # were reserved in vain, so they come last
    failures: dict[str, StartFailed] = field(default_factory=dict)  # by revision
    backoffs: dict[str, Backoff] = field(default_factory=dict)
    surplus_since: float | None = None
    status_written_at: float = -math.inf
    announced: tuple[object, ...] = ()

    @property
    def current(self) -> PoolVersion:
        return self.good or self.newest

    @property
    def full(self) -> bool:
        """Whether a claim must wait for some seat to give up an instance."""
        phases = Phase.CLAIMED, Phase.SERVING, Phase.DRAINING
        held = sum(self.world.in_phase.count((self.key, phase)) for phase in phases)
        pool = self.world.pools.get(self.key)
        return pool is not None and held >= pool.spec.max_instances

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

    def pause(self, version: PoolVersion) -> float:
        """Seconds until this version may be started again."""
        return self.backoffs.get(version.revision, Backoff()).until - monotonic()

    def back_off(self, revision: str) -> None:
        self.backoffs[revision] = self.backoffs.get(revision, Backoff()).after_failure(monotonic())
