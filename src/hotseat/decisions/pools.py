"""How many instances a pool should start or stop."""

from collections import deque
from typing import NamedTuple

from hotseat.decisions.peaks import Peaks
from hotseat.model.pools import PoolSpec, Warm

MAX_STARTING = 8

_MAX_RECENT_CLAIMS = 10_000
_WEIGHT_OF_NEWEST_START = 0.25


class Demand:
    """A claim finds a warm instance if the pool holds as many as are claimed while one starts.
    So the size is the most that lately were, and a quarter more for a rate that is rising."""

    def __init__(self, start_seconds: float | None = None) -> None:
        self._measured = start_seconds
        self._claims: deque[float] = deque(maxlen=_MAX_RECENT_CLAIMS)
        self._peaks = Peaks()

    @property
    def start_seconds(self) -> float:
        return 1.0 if self._measured is None else self._measured

    def started(self, seconds: float) -> None:
        """An instance took this long to turn warm."""
        before = seconds if self._measured is None else self._measured
        self._measured = before + (seconds - before) * _WEIGHT_OF_NEWEST_START

    def claimed(self, now: float, waiting: int = 0) -> None:
        """`waiting` are the claims that the pool has had nothing for yet."""
        self._claims.append(now)
        while self._claims[0] < now - self.start_seconds:
            self._claims.popleft()
        self._peaks.note(len(self._claims) + waiting, now)
        self._peaks.note(0, now)

    def peak(self, warm: Warm, now: float) -> tuple[int, float]:
        """The most claims within one start, and in how many seconds that is forgotten."""
        return self._peaks.highest(now, warm.down_after.seconds)

    def size(self, warm: Warm, now: float) -> int:
        """How many to keep warm."""
        peak = self.peak(warm, now)[0]
        return max(warm.min, min(peak + peak // 4, warm.max or 0))


class Stock(NamedTuple):
    """A pool as it stands. `warm` and `starting` are of the version that claims are given."""

    total: int
    warm: int
    starting: int
    waiting: int


def shortfall(
    spec: PoolSpec,
    size: int,
    stock: Stock,
    *,
    failing: bool,
    proven: bool,
    max_starting: int = MAX_STARTING,
) -> int:
    """How many to create now for `size` to be warm; if negative, how many unclaimed to stop.

    A version that has never turned warm is tried even if nobody wants an instance, so that a
    mistake in it shows. One that fails is tried one instance at a time.
    """
    unclaimed = stock.warm + stock.starting
    wanted = max(size + stock.waiting, 0 if proven else 1)
    room = spec.max_instances - stock.total
    if unclaimed > wanted or room < 0:
        return -min(unclaimed, max(unclaimed - wanted, -room))
    starts = (
        1 if failing else max_starting if proven else min(max_starting, MAX_STARTING)
    ) - stock.starting
    return max(0, min(wanted - unclaimed, room, starts))
