"""The series of the routers that are linked here."""

from collections import Counter
from collections.abc import Iterator

from hotseat.controller.mesh import Mesh
from hotseat.controller.metrics import catalogue as m
from hotseat.controller.metrics.exposition import Sample
from hotseat.model.keys import Key
from hotseat.reconcile.histogram import Spread
from hotseat.wire.tallies import BOUNDS_SECONDS, NOTHING, Tally


class TrafficSeries:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._whole = NOTHING  # Not the sum of the functions', which falls when one is deleted.
        mesh.routers.on_counted.append(self._counted)

    def _counted(self, function: Key, added: Tally) -> None:
        self._whole += added

    def samples(self) -> Iterator[Sample]:
        mesh, whole = self._mesh, self._whole
        requests, errors = mesh.routers.totals()
        yield m.REQUESTS, (), requests
        for code, count in sorted(errors.items()):
            yield m.ERRORS, (code,), count
        yield m.LATENCY, (), Spread(BOUNDS_SECONDS, whole.latency, whole.latency_seconds)
        yield m.QUEUE_WAIT, (), Spread(BOUNDS_SECONDS, whole.waits, whole.wait_seconds)

        running, queued, by_function = Counter[str](), Counter[str](), Counter[Key]()
        for relayed in mesh.loads.heard_by(mesh.shares.me):
            running[relayed.router] += sum(relayed.load.running.values())
            if relayed.load.queued:
                queued[relayed.router] += relayed.load.queued
                by_function[relayed.load.key.function] += relayed.load.queued
        for function, count in by_function.items():
            yield m.FUNCTION_QUEUED, function, count
        routers = mesh.routers.requests()
        yield m.ROUTERS, (), len(routers)
        for name, count in routers.items():
            router = (name.removeprefix("router "),)
            yield m.ROUTER_REQUESTS, router, count
            yield m.ROUTER_IN_FLIGHT, router, running[name]
            yield m.ROUTER_QUEUED, router, queued[name]
