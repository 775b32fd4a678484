"""How far a watch is behind its server.

An answer to a call carries a version that the watch has yet to bring. The time until it does is
the lag, by this process's clock alone.
"""

import contextlib
import heapq
from collections import defaultdict
from collections.abc import Iterator
from time import monotonic

from hotseat.backends.protocols import Watches
from hotseat.reconcile.histogram import Histogram

_MOST_AWAITED = 1000


class Lag:
    def __init__(self, resource: str, lags: Histogram) -> None:
        self.resource = resource
        self.broken = False
        self._lags = lags
        self._awaited: list[tuple[int, float]] = []  # a heap of versions, each with when it came

    @property
    def behind_seconds(self) -> float:
        now = monotonic()
        return now - min((since for _, since in self._awaited), default=now)

    def was_ahead(self) -> None:
        self._lags.observe(0)

    def expect(self, version: int) -> None:
        if len(self._awaited) < _MOST_AWAITED:
            heapq.heappush(self._awaited, (version, monotonic()))

    def reached(self, version: float) -> None:
        while self._awaited and self._awaited[0][0] <= version:
            self._lags.observe(monotonic() - heapq.heappop(self._awaited)[1])


class Lags:
    """Of all the watches of one client."""

    def __init__(self) -> None:
        self._histograms: defaultdict[str, Histogram] = defaultdict(Histogram)
        self._running: set[Lag] = set()

    def new(self, resource: str) -> Lag:
        return Lag(resource, self._histograms[resource])

    @contextlib.contextmanager
    def showing(self, lag: Lag) -> Iterator[None]:
        self._running.add(lag)
        try:
            yield
        finally:
            self._running.remove(lag)

    def watches(self) -> dict[str, Watches]:
        found = {name: Watches(lags.spread(), 0, 0) for name, lags in self._histograms.items()}
        for lag in self._running:
            if lag.broken or lag.behind_seconds:
                lags, behind, broken = found[lag.resource]
                behind = max(behind, lag.behind_seconds)
                found[lag.resource] = Watches(lags, behind, broken + lag.broken)
        return found
