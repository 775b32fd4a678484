"""Recent claims that had to wait, and starts that failed. Every controller sees all of them."""

from collections import Counter, deque
from time import monotonic

from hotseat.controller.mesh import Mesh
from hotseat.controller.world import World
from hotseat.decisions.findings import WINDOW_SECONDS
from hotseat.model.instances import Instance
from hotseat.model.keys import Key
from hotseat.wire.gossip import Failure

_STEPS = 20
_MOST_DETAIL = 200


class Recent:
    """How often something happened to each key, within the window."""

    def __init__(self) -> None:
        self._steps: deque[tuple[int, Counter[Key]]] = deque(maxlen=_STEPS)

    def add(self, key: Key, count: int = 1) -> None:
        if not self._steps or self._steps[-1][0] != _step():
            self._steps.append((_step(), Counter()))
        self._steps[-1][1][key] += count

    def counts(self) -> Counter[Key]:
        total: Counter[Key] = Counter()
        for step, counts in self._steps:
            if step > _step() - _STEPS:
                total.update(counts)
        return total


def _step() -> int:
    return int(monotonic() * _STEPS / WINDOW_SECONDS)


class Strains:
    def __init__(self, world: World, mesh: Mesh) -> None:
        self.claims = Recent()  # by pool
        self.waits = Recent()  # by pool
        self.waits_while_full = Recent()
        self.failures = Recent()  # by function
        self.last_failure: dict[Key, str] = {}
        self.waiting: dict[Key, int] = {}  # by pool, now
        self._world = world
        self._mesh = mesh

    def start(self) -> None:
        self._world.instances.listen(self._instance_changed)
        self._mesh.wants.on_change.append(self._wants_changed)
        self._mesh.on_failure.append(self._failed)

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if old and new and new.claim and not old.claim:
            self.claims.add(new.pool)

    def _wants_changed(self, key: Key, author: str) -> None:
        before = self.waiting.pop(key, 0)
        waiting = sum(sum(by_rank.values()) for by_rank in self._mesh.wants.at(key).values())
        if waiting:
            self.waiting[key] = waiting
        if waiting > before and (pool := self._world.pools.get(key)):
            self.waits.add(key, waiting - before)
            if self._world.in_pool.count(key) >= pool.spec.max_instances:
                self.waits_while_full.add(key, waiting - before)

    def _failed(self, failure: Failure) -> None:
        if (function := failure.seat.function) in self._world.functions:
            self.failures.add(function)
            last_line = failure.detail.rstrip().rpartition("\n")[2][:_MOST_DETAIL]
            self.last_failure[function] = failure.summary + (f" ({last_line})" if last_line else "")
