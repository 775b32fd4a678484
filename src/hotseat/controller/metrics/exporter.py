"""Answering a scrape, without a pass over the seats or the instances."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Mapping

from hotseat import __version__
from hotseat.controller.mesh import Mesh
from hotseat.controller.metrics import catalogue as m
from hotseat.controller.metrics.exposition import Sample, write
from hotseat.controller.metrics.functions import FunctionSeries
from hotseat.controller.metrics.pools import PoolSeries
from hotseat.controller.metrics.sleep import SleepSeries
from hotseat.controller.metrics.traffic import TrafficSeries
from hotseat.controller.pools import Pools
from hotseat.controller.world import World
from hotseat.model.functions import Function
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Pool
from hotseat.model.reports import Event
from hotseat.model.resources import Resource, ready_condition
from hotseat.wire.tallies import Tally

# One of these is worth an alert, and Prometheus sees no increase in a series that begins at 1.
_FROM_ZERO = (("Warning", "WorkspaceLost"), ("Warning", "SnapshotCorrupt"))


class Exporter:
    def __init__(
        self, world: World, mesh: Mesh, pools: Pools, tallies: Mapping[Key, Tally]
    ) -> None:
        self._world = world
        self._mesh = mesh
        self._sections = *FunctionSeries(world, tallies).sections, PoolSeries(world, pools).section
        self._traffic = TrafficSeries(mesh)
        self._sleep = SleepSeries(world)
        self._seats = world.instances.index(lambda i: i.seat if i.alive_in(Phase.SERVING) else None)
        self._unready = (
            (m.POOL_NOT_READY, world.store.watch(Pool).index(_why_not_ready)),
            (m.FUNCTION_NOT_READY, world.store.watch(Function).index(_why_not_ready)),
        )
        self._events = Counter(dict.fromkeys(_FROM_ZERO, 0))
        self._writing = asyncio.Lock()
        world.on_event.append(self._recorded)

    async def text(self) -> bytes:
        """Gives the loop a turn every fraction of a millisecond, so it is not of one instant."""
        async with self._writing:
            texts = [dict(await section.text()) for section in self._sections]
            for samples in (self._traffic.samples, self._sleep.samples, self._own, self._backend):
                await asyncio.sleep(0)
                texts.append(write(samples()))
        parts = []
        for topic in m.TOPICS.values():
            for family in topic:
                parts += [family.head, *(text[family] for text in texts if family in text)]
        return b"".join(parts)

    def _recorded(self, event: Event) -> None:
        self._events[event.type, event.reason] += 1

    def _own(self) -> Iterator[Sample]:
        shares = self._mesh.shares
        others = shares.members.keys() - {shares.me}
        yield m.BUILD, (__version__,), 1
        yield m.CPU, (), time.process_time()
        yield m.CONTROLLERS, (), 1 + len(others)
        yield m.CONTROLLERS_LINKED, (), 1 + len(others & shares.linked)
        yield m.RING_SHARE, (), shares.portions().get(shares.me, 0)
        yield m.SEATS, (), len(self._seats.groups())
        for family, unready in self._unready:
            for labels in unready.groups():
                yield family, labels, 1
        for kind, count in self._events.items():
            yield m.EVENTS, kind, count
        for queue in self._world.measures.queues:
            yield m.QUEUE_DEPTH, (queue.name,), queue.depth
            yield m.QUEUE_RUNNING, (queue.name,), queue.longest_running_seconds
            yield m.QUEUE_DURATION, (queue.name,), queue.runs.spread()
            yield m.QUEUE_FAILURES, (queue.name,), queue.failures

    def _backend(self) -> Iterator[Sample]:
        vitals = self._world.store.vitals()
        for resource, watch in vitals.watches.items():
            yield m.INFORMER_LAG, (resource,), watch.lags
            yield m.INFORMER_BEHIND, (resource,), watch.behind_seconds
            yield m.INFORMERS_BROKEN, (resource,), watch.broken
        for (verb, resource, code), count in vitals.calls.items():
            yield m.API_CALLS, (verb, resource, str(code)), count


def _why_not_ready(resource: Resource) -> tuple[str, str, str] | None:
    ready = ready_condition(resource)
    return (*resource.key, ready.reason) if ready and ready.status != "True" else None
