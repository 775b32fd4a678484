"""How many instances a pool should start or stop."""

from typing import NamedTuple

from hotseat.model.resources import PoolSpec

MAX_STARTING = 8


class Stock(NamedTuple):
    """A pool as it stands. `warm` and `starting` are of the version that claims are given."""

    total: int
    warm: int
    starting: int
    waiting: int


def shortfall(
    spec: PoolSpec, stock: Stock, *, failing: bool, proven: bool, max_starting: int = MAX_STARTING
) -> int:
    """How many to create now; if negative, how many unclaimed ones to stop.

    A version that has never turned warm is tried even if nobody wants an instance, so that a
    mistake in it shows. One that fails is tried one instance at a time.
    """
    unclaimed = stock.warm + stock.starting
    wanted = max(spec.warm.min + stock.waiting, 0 if proven else 1)
    allowed = max((spec.warm.max or 0) + stock.waiting, wanted)
    room = spec.max_instances - stock.total
    if unclaimed > allowed or room < 0:
        return -min(unclaimed, max(unclaimed - allowed, -room))
    starts = (
        1 if failing else max_starting if proven else min(max_starting, MAX_STARTING)
    ) - stock.starting
    return max(0, min(wanted - unclaimed, room, starts))
