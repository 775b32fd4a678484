"""Who gives up an instance when a pool has no place for those who wait.

A claim's rank is how many instances its seat has before it. Lower ranks are served first, and a
claim takes only from a seat that is left with no fewer; so the shares tend to become equal.
"""

import enum
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

# The rank of a claim that no request waits for. It comes last, and takes from nobody.
SPARE = 2_000_000
MAX_RECALLS = 64

# A shorter pause is one between the requests of a tenant at work. A seat that already has an
# instance must find a longer one, or a flood would take the place of every quiet tenant.
IDLE_SECONDS = 1.0
IDLE_SECONDS_FOR_GROWTH = 10.0


class Holding(NamedTuple):
    """A serving instance. `idle_seconds` is its seat's, and 0 while that has open requests.

    It has `had_turn` once it has served for long enough to be worth its start. It is `stubborn` if
    it was recalled lately, and a stream kept it.
    """

    name: str
    seat: Hashable
    idle_seconds: float
    running: int
    streaming: bool
    age_seconds: float
    had_turn: bool
    recalled: bool = False
    stubborn: bool = False


class Ground(enum.Enum):
    IDLE = enum.auto()
    HOLDS_MOST = enum.auto()
    TURN = enum.auto()


class Recall(NamedTuple):
    holding: Holding
    ground: Ground
    held: int


def recalls(ranks: Sequence[int], holdings: Sequence[Holding]) -> list[Recall]:
    """The instances to take back, one for each of these claims as far as that is fair."""
    left = {holding.name: holding for holding in holdings}
    held = Counter(holding.seat for holding in holdings)
    chosen = []
    for rank in sorted(ranks)[:MAX_RECALLS]:
        open_to_it = (
            Recall(holding, ground, held[holding.seat])
            for holding in left.values()
            if (ground := _ground(rank, holding, held[holding.seat]))
        )
        best = min(open_to_it, key=_order, default=None)
        if best is None:
            break
        chosen.append(best)
        held[left.pop(best.holding.name).seat] -= 1
    return chosen


def _ground(rank: int, holding: Holding, held: int) -> Ground | None:
    if rank >= SPARE:
        return None
    if holding.idle_seconds >= (IDLE_SECONDS_FOR_GROWTH if rank else IDLE_SECONDS):
        return Ground.IDLE
    if held > rank + 1:
        return Ground.HOLDS_MOST
    if rank or holding.stubborn:
        return None
    if holding.idle_seconds:
        return Ground.IDLE
    return Ground.TURN if holding.had_turn or holding.recalled else None


def _order(recall: Recall) -> tuple[float, ...]:
    holding = recall.holding
    long_idle = holding.idle_seconds if holding.idle_seconds >= IDLE_SECONDS else 0
    return (
        holding.stubborn and not long_idle,
        not (holding.recalled and not holding.running),
        -long_idle,
        not holding.recalled,  # What it has drained so far would be wasted.
        -recall.held,
        -holding.idle_seconds,
        holding.streaming,
        holding.running if recall.held > 1 else 0,
        -holding.age_seconds,
    )
