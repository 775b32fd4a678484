"""When an idle seat under `idleTimeout: auto` should hold an instance.

It holds one wherever the cold starts that this is expected to save are worth more than the idle
time, at the price `COLD_START_SECONDS`. Two things predict a request:

- Rhythm. Gaps that were nearly equal are likely to come again, so each such group has a window.
- Surprises, the gaps that were like none remembered. Idle time is cut into bands, and each band
  has an account: a surprise in or near it earns the price, and waiting through it costs its length.
"""

import math
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

COLD_START_SECONDS = 40 * 60.0  # the idle time that is as bad as one cold start
LATE_SECONDS = 1.0  # a request may be heard of this late, and a shorter gap not at all
NEW_SEAT_SECONDS = 90.0
MAX_SPANS = 4

_REMEMBERED = 12
_BEATS_OF_A_CLOCK = 3
_MAX_DISTRUST = 12

# Half an octave each, to where one band is longer than a cold start is worth.
_EDGES = (0.0, *(2 ** (n / 2) for n in range(2, 28)))
_BANDS = tuple(pairwise(_EDGES))
_SHARES = (1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9)  # of a surprise's price, around its own band
# An account forgets all but so many surprises or so many waits, so that a seat can change.
_MEMORY = 3
# The prior has the weight of two gaps. In it the chance of a request falls as 1 / time, and
# holding stops paying after ten minutes.
_PRIOR = array("f", (2 * (end - begin) * (600 / ((begin + end) / 2) - 1) for begin, end in _BANDS))


class Span(NamedTuple):
    begin: float
    end: float


class Gaps:
    """What one seat's past says of its next request. Times are seconds on one monotonic clock."""

    __slots__ = ("_accounts", "_arrivals", "_beats", "_lengths", "_trust")

    def __init__(self) -> None:
        self._lengths = array("f")
        self._arrivals = array("d")
        self._accounts = _PRIOR[:]
        self._beats = 0  # gaps in a row that were like the one before
        self._trust = 0.0  # the beats, less a penalty for each break

    def add(self, idle_since: float, arrival: float) -> None:
        """The seat had no open request from `idle_since` until `arrival`."""
        gap = arrival - idle_since
        if not LATE_SECONDS <= gap < math.inf:
            return
        tolerance = LATE_SECONDS + _jitter(gap)
        if self._lengths:
            self._count_beat(gap, tolerance)
        self._charge(gap)
        for length in self._lengths:
            if -tolerance <= gap - length <= tolerance:
                break
        else:
            self._credit(gap)
        self._remember(gap, arrival)

    def plan(self, idle_since: float, start_seconds: float) -> tuple[Span, ...]:
        """When to hold an instance: sorted, disjoint spans, the first from `idle_since`.

        A later span's `begin` is when to begin a claim, so it allows for `start_seconds`.
        """
        if not self._lengths:
            return (Span(idle_since, idle_since + NEW_SEAT_SECONDS),)
        lengths = sorted(self._lengths)
        if self._trust >= _BEATS_OF_A_CLOCK:
            # Nothing comes between a clock's beats. The accounts would take hours to learn that
            # of a period of seconds.
            period = min(self._lengths[-_BEATS_OF_A_CLOCK - 1 :])
            lengths = lengths[lengths.index(period) :]
            wanted = [(0.0, min(LATE_SECONDS, period / 8))]
        else:
            wanted = [band for band, own in zip(_BANDS, self._accounts, strict=True) if own > 0]
            wanted.append((0.0, LATE_SECONDS))
        wanted += _windows(lengths, start_seconds)
        spans = _joined(sorted(wanted), start_seconds)[:MAX_SPANS]
        return tuple(Span(idle_since + begin, idle_since + end) for begin, end in spans)

    def surely_keeps(self, seconds: float) -> bool:
        """True only if the plan's first span is longer than this. Much cheaper than planning."""
        if not self._lengths or self._trust >= _BEATS_OF_A_CLOCK or seconds >= _EDGES[-1]:
            return False
        return min(self._accounts[: bisect_right(_EDGES, max(seconds, 0))]) > 0

    def _count_beat(self, gap: float, tolerance: float) -> None:
        before = self._lengths[-1]
        if abs(gap - before) <= tolerance:
            self._beats += 1
            self._trust = min(self._trust + 1, _BEATS_OF_A_CLOCK)
            return
        if gap < before and self._beats >= _BEATS_OF_A_CLOCK:
            # Trusting costs a cold start here, which takes this many periods to earn back.
            penalty = _BEATS_OF_A_CLOCK + COLD_START_SECONDS / before
            floor = -_MEMORY * penalty
        else:
            penalty, floor = _BEATS_OF_A_CLOCK, -_MAX_DISTRUST
        self._beats = 0
        self._trust = min(self._trust, max(self._trust - penalty, floor))

    def _charge(self, gap: float) -> None:
        accounts = self._accounts
        for band, (begin, end) in enumerate(_BANDS):
            if gap <= begin:
                break
            left = accounts[band] - ((end if end < gap else gap) - begin)
            floor = _MEMORY * (begin - end)
            accounts[band] = left if left > floor else floor

    def _credit(self, gap: float) -> None:
        first = bisect_right(_EDGES, gap) - 1 - len(_SHARES) // 2
        for band, share in enumerate(_SHARES, first):
            if 0 <= band < len(_BANDS):
                earned = self._accounts[band] + share * COLD_START_SECONDS
                self._accounts[band] = min(earned, _MEMORY * COLD_START_SECONDS)

    def _remember(self, gap: float, arrival: float) -> None:
        """Forgets the gap that is oldest for its length, so that a burst flushes no long one."""
        if len(self._lengths) == _REMEMBERED:
            pairs = zip(self._arrivals, self._lengths, strict=True)
            ages = [(arrival - then) / length for then, length in pairs]
            oldest = ages.index(max(ages[:-_BEATS_OF_A_CLOCK]))
            del self._lengths[oldest], self._arrivals[oldest]
        self._lengths.append(gap)
        self._arrivals.append(arrival)


def _jitter(gap: float) -> float:
    """By how much a period may vary: 0.5 s of 4 s, 35 s of 5 minutes, 10 minutes of a day."""
    return gap / 8 if gap < 256 else 2 * math.sqrt(gap)


def _windows(lengths: Sequence[float], start_seconds: float) -> Iterator[tuple[float, float]]:
    """One around each group of the sorted `lengths` that is worth waiting for."""
    first = 0
    for last, (longest, following) in enumerate(pairwise([*lengths, math.inf])):
        jitter = _jitter(longest)
        if following - longest <= LATE_SECONDS + jitter:
            continue
        count, spread = last - first + 1, longest - lengths[first]
        margin = LATE_SECONDS + 1.5 * jitter / math.sqrt(count) + spread / count
        # Of the gaps that lasted this long. The discount leaves a chance for lengths never seen.
        chance = (count - 0.5) / (len(lengths) - first + 1)
        idle = start_seconds + (spread + 2 * margin) * (1 - chance / 2)
        if chance * COLD_START_SECONDS > idle:
            yield lengths[first] - margin, longest + margin
        first = last + 1


def _joined(wanted: Sequence[tuple[float, float]], start_seconds: float) -> list[list[float]]:
    """A release that would save little is not worth the warm instance that the next claim takes."""
    spans = [[0.0, 0.0]]
    last = spans[0]
    for begin, end in wanted:
        hole = begin - start_seconds - last[1]
        if hole > last[1] / 8 and hole > start_seconds / 2 and last[1]:
            spans.append(last := [begin - start_seconds, end])
        elif end > last[1]:
            last[1] = end
    return spans
