"""When an idle seat under `idleTimeout: auto` should hold an instance."""

from typing import NamedTuple

_KEPT = 4
_DEFAULT_SECONDS = 90.0
_LATE_SECONDS = 1.0


class Span(NamedTuple):
    begin: float
    end: float


class Gaps:
    """What one seat's past says of its next request. Times are seconds on one monotonic clock."""

    __slots__ = ("_lengths",)

    def __init__(self) -> None:
        self._lengths: tuple[float, ...] = ()

    def add(self, idle_since: float, arrival: float) -> None:
        """The seat had no open request from `idle_since` until `arrival`."""
        if arrival - idle_since > _LATE_SECONDS:
            self._lengths = (*self._lengths, arrival - idle_since)[-_KEPT:]

    def plan(self, idle_since: float, start_seconds: float) -> tuple[Span, ...]:
        """When to hold an instance: sorted, disjoint spans, the first from `idle_since`.

        A later span's `begin` is when to begin a claim, so it allows for `start_seconds`.
        """
        longest = max(self._lengths, default=0.0)
        if len(self._lengths) == _KEPT:
            begin = 0.95 * min(self._lengths) - _LATE_SECONDS - start_seconds
            if begin > longest / 3:
                end = 1.05 * longest + _LATE_SECONDS
                return Span(idle_since, idle_since), Span(idle_since + begin, idle_since + end)
        return (Span(idle_since, idle_since + max(_DEFAULT_SECONDS, min(2 * longest, 1800))),)
