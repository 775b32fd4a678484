"""As many of a trace's seats as fit a bound, chosen by hash and so in whatever order they come."""

import heapq
from collections.abc import Iterator
from typing import Generic, TypeVar

import xxhash

from hotseat.replay.trace import Progress

T = TypeVar("T")

_HASHES = 2**64
_WEIGHT_OF_A_SEAT = 20  # in calls, which take about a twentieth of its memory


class Sample(Generic[T]):
    def __init__(self, max_calls: int, seed: int) -> None:
        self.seats: dict[int, T] = {}
        self._max_calls = max_calls
        self._seed = seed
        self._weights: dict[int, int] = {}
        self._weight = 0
        self._highest: list[int] = []
        self._below = _HASHES

    @property
    def share(self) -> float:
        """The chance that a seat had to be kept."""
        return self._below / _HASHES

    def key(self, name: str) -> int | None:
        """None for a seat that is left out."""
        key = xxhash.xxh3_64_intdigest(name.encode(), self._seed)
        return key if key < self._below else None

    def put(self, key: int, seat: T) -> None:
        self.seats[key] = seat
        self._weights[key] = _WEIGHT_OF_A_SEAT
        self._weight += _WEIGHT_OF_A_SEAT
        heapq.heappush(self._highest, -key)

    def grow(self, key: int, calls: int) -> None:
        """May drop seats, this one too. Raises ValueError rather than drop the last."""
        self._weights[key] += calls
        self._weight += calls
        while self._weight > self._max_calls:
            if len(self.seats) == 1:
                raise ValueError(
                    f"one seat alone passes --max-calls, {self._max_calls:,}; "
                    "raise that, or replay a shorter time"
                )
            self._below = -heapq.heappop(self._highest)
            self._weight -= self._weights.pop(self._below)
            del self.seats[self._below]

    def drained(self, progress: Progress) -> Iterator[tuple[int, T]]:
        """Gives up each seat, in order of their keys."""
        keys = sorted(self.seats)
        for done, key in enumerate(keys):
            progress("ordering the calls", done / len(keys))
            yield key, self.seats.pop(key)
