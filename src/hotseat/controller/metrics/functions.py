"""The series of each function. There may be thousands, so most exist only once they are not 0."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from operator import itemgetter
from typing import Any

from hotseat.controller.metrics import catalogue as m
from hotseat.controller.metrics.exposition import Sample, Section, Text, label, write
from hotseat.controller.world import World
from hotseat.model.functions import Function
from hotseat.model.instances import Start
from hotseat.model.keys import Key
from hotseat.model.reports import Event
from hotseat.wire.tallies import BOUNDS_SECONDS, NOTHING, Tally

_BOUNDS_SECONDS = (0.005, 0.025, 0.1, 0.5, 2.5, 10)
_kept_buckets = itemgetter(*map(BOUNDS_SECONDS.index, _BOUNDS_SECONDS), -1)
_LABELS = b"@"  # Stands for a function's.
_REQUESTS = m.FUNCTION_REQUESTS.form(_LABELS)
_LATENCY = m.FUNCTION_LATENCY.form(_LABELS, _BOUNDS_SECONDS)
_REUSED = m.FUNCTION_STARTS.form(_LABELS + b"," + label("start", Start.REUSED))

_DIRECTIONS = {"ScaledUp": "up", "ScaledDown": "down"}
_BY_LABEL = m.FUNCTION_STARTS, m.FUNCTION_ENDS, m.FUNCTION_RECLAIMS, m.FUNCTION_SCALINGS
_Counts = Mapping[Any, int]
# Its instances, failed starts and failures, and then as in `_BY_LABEL`.
_Rest = tuple[int, int, tuple[int, int, int], _Counts, _Counts, _Counts, _Counts]


class FunctionSeries:
    def __init__(self, world: World, tallies: Mapping[Key, Tally]) -> None:
        self.sections = (
            Section("function", world.functions, lambda k: tallies.get(k, NOTHING), _write_traffic),
            Section("function", world.functions, self._read_rest, _write_rest),
        )
        self._world = world
        self._tallies = tallies
        self._start_failures = world.measures.start_failures
        self._scalings: dict[Key, Counter[str]] = {}
        world.on_event.append(self._recorded)
        world.functions.listen(self._function_changed)

    def _read_rest(self, key: Key) -> _Rest:
        tally = self._tallies.get(key, NOTHING)
        return (
            self._world.of_function.count(key),
            self._start_failures.get(key, 0),
            (tally.failed, tally.refused, tally.abandoned),
            tally.starts,
            tally.ends,
            tally.reclaims,
            self._scalings.get(key, {}),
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


def _write_traffic(tally: Tally, labels: bytes) -> Text:
    """Any request changes these, so they take a shorter way than `write`."""
    totals, labels = [*accumulate(tally.latency)], labels.replace(b"%", b"%%")
    answered = totals[-1]
    requests = answered + tally.refused + tally.abandoned
    text = {m.FUNCTION_REQUESTS: _REQUESTS.replace(_LABELS, labels) % requests}
    if answered:
        numbers = *_kept_buckets(totals), tally.latency_seconds, answered
        text[m.FUNCTION_LATENCY] = _LATENCY.replace(_LABELS, labels) % numbers
        reused = answered - sum(tally.starts.values())
        text[m.FUNCTION_STARTS] = _REUSED.replace(_LABELS, labels) % reused
    return text


def _write_rest(rest: _Rest, labels: bytes) -> Text:
    instances, start_failures, failures, *by_label = rest
    samples: list[Sample] = [(m.FUNCTION_INSTANCES, (), instances)]
    if start_failures:
        samples.append((m.FUNCTION_START_FAILURES, (), start_failures))
    for cause, count in zip(("failed", "refused", "abandoned"), failures, strict=True):
        samples += [(m.FUNCTION_FAILURES, (cause,), count)] if count else []
    for family, counts in zip(_BY_LABEL, by_label, strict=True):
        samples += [(family, (value,), count) for value, count in counts.items()]
    return write(samples, labels)
