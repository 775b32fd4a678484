"""Counting each function's requests, as cheaply as a warm one needs."""

from bisect import bisect_left
from collections.abc import Container, Iterable
from weakref import WeakValueDictionary

from hotseat.model.instances import Start
from hotseat.model.keys import Key
from hotseat.proxy.exchange import Exchange
from hotseat.router.queue import Place
from hotseat.wire.tallies import BOUNDS_SECONDS, EMPTY_HISTOGRAM, NOTHING, Tally

_FIVE = ord("5")


class Counts:
    """What a function's seats have counted since it was last taken."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._latency, self._waits = list(EMPTY_HISTOGRAM), list(EMPTY_HISTOGRAM)
        self._latency_seconds = self._wait_seconds = 0.0
        self._failed = self._refused = self._abandoned = 0
        self._starts: dict[Start, int] = {}

    def add(self, exchange: Exchange, now: float) -> None:
        head = exchange.head
        if not head:
            if exchange.responded:
                self._refused += 1
            else:
                self._abandoned += 1
            return
        seconds = (exchange.streamed_at or now) - exchange.taken_at
        self._latency[bisect_left(BOUNDS_SECONDS, seconds)] += 1
        self._latency_seconds += seconds
        if head[9] == _FIVE:
            self._failed += 1
        if exchange.memo is not None:
            place: Place = exchange.memo
            seconds = place.sent_at - exchange.taken_at
            self._waits[bisect_left(BOUNDS_SECONDS, seconds)] += 1
            self._wait_seconds += seconds
            if place.start is not Start.REUSED:
                self._starts[place.start] = self._starts.get(place.start, 0) + 1

    def take(self) -> Tally | None:
        if not (self._refused or self._abandoned or any(self._latency)):
            return None
        tally = Tally(
            latency=tuple(self._latency),
            latency_seconds=self._latency_seconds,
            failed=self._failed,
            refused=self._refused,
            abandoned=self._abandoned,
            waits=tuple(self._waits) if any(self._waits) else EMPTY_HISTOGRAM,
            wait_seconds=self._wait_seconds,
            starts=self._starts,
        )
        self._clear()
        return tally


class Tallies:
    """Each function's total over the present link."""

    def __init__(self) -> None:
        self._counts: WeakValueDictionary[Key, Counts] = WeakValueDictionary()
        self._due: dict[Key, Counts] = {}
        self._told: dict[Key, Tally] = {}

    def counts_of(self, function: Key) -> Counts:
        """It lasts as long as a seat holds it."""
        return self._counts.get(function) or self._counts.setdefault(function, Counts())

    def note(self, functions: Iterable[Key]) -> None:
        """Call before letting go of a seat that may have counted."""
        for function in functions:
            self._due[function] = self._counts[function]

    def changed(self, known: Container[Key]) -> list[tuple[Key, Tally]]:
        """Of those noted. What is counted for a function that is gone is dropped."""
        due, self._due, changed = self._due, {}, []
        for function, counts in due.items():
            if (added := counts.take()) and function in known:
                total = self._told[function] = self._told.get(function, NOTHING) + added
                changed.append((function, total))
        return changed

    def forget(self, function: Key) -> None:
        """Call when it goes, and when it comes: a namesake's requests may have ended between."""
        self._told.pop(function, None)
        if counts := self._counts.get(function):
            counts.take()

    def begin_link(self) -> None:
        self._told.clear()
