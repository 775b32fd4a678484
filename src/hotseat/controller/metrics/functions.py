"""The series of each function. There may be thousands, so most exist only once they are not 0."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

from hotseat.controller.metrics import catalogue as m
from hotseat.controller.metrics.exposition import Sample, Section
from hotseat.controller.world import World
from hotseat.model.instances import Start
from hotseat.model.keys import Key
from hotseat.model.reports import Event
from hotseat.model.resources import Function
from hotseat.reconcile.histogram import Spread
from hotseat.wire.tallies import BOUNDS_SECONDS, NOTHING, Tally

_BOUNDS_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)
_CUTS = [*pairwise([0, *(BOUNDS_SECONDS.index(bound) + 1 for bound in _BOUNDS_SECONDS), None])]
_DIRECTIONS = {"ScaledUp": "up", "ScaledDown": "down"}

# Its tally, instances, failed starts and scalings.
_State = tuple[Tally, int, int, Mapping[str, int] | None]


class FunctionSeries:
    def __init__(self, world: World, tallies: Mapping[Key, Tally]) -> None:
        self.section = Section("function", world.functions, self._read, _samples)
        self._world = world
        self._tallies = tallies
        self._start_failures = world.measures.start_failures
        self._scalings: dict[Key, Counter[str]] = {}
        world.on_event.append(self._recorded)
        world.functions.listen(self._function_changed)

    def _read(self, key: Key) -> _State:
        return (
            self._tallies.get(key, NOTHING),
            self._world.of_function.count(key),
            self._start_failures.get(key, 0),
            self._scalings.get(key),
        )

    def _recorded(self, event: Event) -> None:
        if direction := _DIRECTIONS.get(event.reason):
            key = Key(event.namespace, event.function or "")
            if key in self._world.functions:
                # A new object, or the section would find its own state unchanged.
                self._scalings[key] = self._scalings.get(key, Counter()) + Counter([direction])

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if old and not new:
            self._scalings.pop(old.key, None)
            self._start_failures.pop(old.key, None)


def _samples(state: _State) -> Iterator[Sample]:
    tally, instances, start_failures, scalings = state
    yield m.FUNCTION_REQUESTS, (), tally.requests
    yield m.FUNCTION_INSTANCES, (), instances
    if start_failures:
        yield m.FUNCTION_START_FAILURES, (), start_failures
    if tally.answered:
        counts = tuple([sum(tally.latency[start:end]) for start, end in _CUTS])
        yield m.FUNCTION_LATENCY, (), Spread(_BOUNDS_SECONDS, counts, tally.latency_seconds)
        yield m.FUNCTION_STARTS, (Start.REUSED,), tally.reused
    failures = {"failed": tally.failed, "refused": tally.refused, "abandoned": tally.abandoned}
    for family, by_label in (
        (m.FUNCTION_STARTS, tally.starts),
        (m.FUNCTION_FAILURES, failures),
        (m.FUNCTION_ENDS, tally.ends),
        (m.FUNCTION_RECLAIMS, tally.reclaims),
        (m.FUNCTION_SCALINGS, scalings or {}),
    ):
        for label, count in by_label.items():
            if count:
                yield family, (label,), count
