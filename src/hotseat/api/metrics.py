"""Prometheus metrics. No label holds a tenant."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from hotseat.api.control_plane import ControlPlane
from hotseat.model.instances import Phase
from hotseat.model.resources import Pool

CONTENT_TYPE = CONTENT_TYPE_LATEST


class _Collector:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def collect(self) -> Iterator[Metric]:
        living = [i for i in self._plane.backend.watch().values() if not i.ended]
        counts = Counter((i.pool, i.phase) for i in living)
        instances = GaugeMetricFamily(
            "hotseat_instances", "Instances that run.", labels=["namespace", "pool", "phase"]
        )
        for pool in self._plane.store.watch(Pool):
            for phase in Phase:
                instances.add_metric([*pool, phase.value], counts[pool, phase])
        yield instances

        seats = {i.seat for i in living if i.phase is Phase.SERVING}
        yield GaugeMetricFamily("hotseat_seats", "Seats that have an instance.", len(seats))

        linked = self._plane.live.controllers_linked()
        yield GaugeMetricFamily(
            "hotseat_controllers_linked", "This controller, and those that it reaches.", linked
        )

        requests, by_code = self._plane.live.totals()
        yield CounterMetricFamily("hotseat_requests", "Requests that routers took.", requests)
        errors = CounterMetricFamily("hotseat_errors", "Hotseat's own errors.", labels=["code"])
        for code, count in sorted(by_code.items()):
            errors.add_metric([code.value], count)
        yield errors


def render(plane: ControlPlane) -> bytes:
    return generate_latest(_Collector(plane))
