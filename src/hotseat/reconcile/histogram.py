"""Counting durations, at the cost of one search and two additions."""

from bisect import bisect_left
from typing import NamedTuple

BOUNDS_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)


class Spread(NamedTuple):
    """Each of `counts` is of what was at most its bound, and above the one before. The last is of
    what was above them all."""

    bounds: tuple[float, ...]
    counts: tuple[int, ...]
    seconds: float


class Histogram:
    __slots__ = ("_counts", "_seconds")

    def __init__(self) -> None:
        self._counts = [0] * (len(BOUNDS_SECONDS) + 1)
        self._seconds = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(BOUNDS_SECONDS, seconds)] += 1
        self._seconds += seconds

    def spread(self) -> Spread:
        return Spread(BOUNDS_SECONDS, tuple(self._counts), self._seconds)
