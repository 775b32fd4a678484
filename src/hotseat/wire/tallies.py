"""Running totals of what a function's requests and instances did."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from hotseat.model.instances import Start

# A histogram's bucket holds what is at most its bound, and the last one what is above them all.
# Processes of different releases add up each other's, so other bounds need new fields.
BOUNDS_SECONDS = (
    0.0005,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
)
EMPTY_HISTOGRAM = (0,) * (len(BOUNDS_SECONDS) + 1)

_K = TypeVar("_K")
_Operator = Callable[[Any, Any], Any]


class Tally(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A request is counted when it ends.

    Routers count requests. `latency` is the time until an instance's answer began, and `failed`
    are the answers with a 5xx. Hotseat itself answered the `refused`, and the callers of the
    `abandoned` left first. `waits` is the time that the answered spent in a queue, if any, and
    `starts` has those of them that waited for a new instance.

    Controllers count instances, by the reason of the event with which one went: all in `ends`,
    and in `reclaims` those whose seat needed another within minutes.
    """

    latency: tuple[int, ...] = EMPTY_HISTOGRAM
    latency_seconds: float = 0.0
    failed: int = 0
    refused: int = 0
    abandoned: int = 0
    waits: tuple[int, ...] = EMPTY_HISTOGRAM
    wait_seconds: float = 0.0
    starts: dict[Start, int] = {}
    ends: dict[str, int] = {}
    reclaims: dict[str, int] = {}

    @property
    def answered(self) -> int:
        return sum(self.latency)

    @property
    def requests(self) -> int:
        return self.answered + self.refused + self.abandoned

    @property
    def reused(self) -> int:
        return self.answered - sum(self.starts.values())

    def __add__(self, other: "Tally") -> "Tally":
        return other if self is NOTHING else self._with(other, operator.add)

    def __sub__(self, other: "Tally") -> "Tally":
        return self if other is NOTHING else self._with(other, operator.sub)

    def since(self, earlier: "Tally") -> "Tally":
        """What was added. If anything has gone down, the counting began anew."""
        added = self - earlier
        numbers = (*added.latency, added.refused, added.abandoned, *added.ends.values())
        return added if min(numbers) >= 0 else self

    def _with(self, other: "Tally", op: _Operator) -> "Tally":
        return Tally(
            latency=_histogram(self.latency, other.latency, op),
            latency_seconds=op(self.latency_seconds, other.latency_seconds),
            failed=op(self.failed, other.failed),
            refused=op(self.refused, other.refused),
            abandoned=op(self.abandoned, other.abandoned),
            waits=_histogram(self.waits, other.waits, op),
            wait_seconds=op(self.wait_seconds, other.wait_seconds),
            starts=_counts(self.starts, other.starts, op),
            ends=_counts(self.ends, other.ends, op),
            reclaims=_counts(self.reclaims, other.reclaims, op),
        )


NOTHING = Tally()


def quantile(histogram: tuple[int, ...], part: float) -> float | None:
    """In seconds, taking a bucket's values to be spread evenly. None if it is empty."""
    rank, lower = part * sum(histogram), 0.0
    if not rank:
        return None
    for bound, count in zip(BOUNDS_SECONDS, histogram, strict=False):
        if count >= rank:
            return lower + (bound - lower) * rank / count
        rank, lower = rank - count, bound
    return lower


def _histogram(mine: tuple[int, ...], theirs: tuple[int, ...], op: _Operator) -> tuple[int, ...]:
    return tuple(map(op, mine, theirs)) if any(theirs) else mine


def _counts(mine: dict[_K, int], theirs: Mapping[_K, int], op: _Operator) -> dict[_K, int]:
    if not theirs:
        return mine
    both = {key: op(mine.get(key, 0), theirs.get(key, 0)) for key in mine.keys() | theirs.keys()}
    return {key: count for key, count in both.items() if count}
