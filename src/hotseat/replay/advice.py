"""The pool that a replay's claims would have needed."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from hotseat.decisions.pools import Demand
from hotseat.model.pools import Warm
from hotseat.model.values import Duration

_UNBOUNDED = Warm(min=0, max=10**9, down_after=Duration("1ms"))
_SERVED_BY_THE_MINIMUM = 0.9


class PoolSize(NamedTuple):
    peak_claims: int  # within one start
    peak_seats: int  # with an instance at once
    warm_min: int
    warm_max: int
    max_instances: int


def pool_size(
    claims: Iterable[float], releases: Iterable[float], start_seconds: float, share: float
) -> PoolSize:
    """`share` is that of all seats whose claims these are.

    The pool grows only after a burst has begun, so its minimum has to cover the usual one.
    """
    demand = Demand(start_seconds)
    ends = sorted(releases)
    bursts, largest, seats = [], 0, 0
    for count, now in enumerate(sorted(claims), start=1):
        demand.claimed(now)
        bursts.append(demand.peak(_UNBOUNDED, now)[0])
        largest = max(largest, demand.size(_UNBOUNDED, now))
        seats = max(seats, count - bisect_left(ends, now))
    bursts.sort()
    usual = bursts[math.ceil(len(bursts) * _SERVED_BY_THE_MINIMUM) - 1]
    peak, seats, usual, largest = (round(n / share) for n in (bursts[-1], seats, usual, largest))
    return PoolSize(peak, seats, usual, largest, seats + math.ceil(seats / 4) + largest)
