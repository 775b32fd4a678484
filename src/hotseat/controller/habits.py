"""What has been learned of the seats that have `idleTimeout: auto`, awake or not.

Every controller hears every load, and so learns the same: a change of owner loses nothing.
"""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from hotseat.decisions.idling import Gaps, Span
from hotseat.model.keys import Key, SeatKey

MAX_SEATS = 100_000

# Two reports of one request's end differ by how long each was under way.
_SHORTEST_GAP_SECONDS = 0.5
_UNMEASURED_START_SECONDS = 1.0


@dataclass(slots=True)
class _Habit:
    idle_since: float | None  # None while it has open requests
    gaps: Gaps = field(default_factory=Gaps)
    start_seconds: float = _UNMEASURED_START_SECONDS
    plan: tuple[Span, ...] | None = None
    claimed_for: Span | None = None
    alarm: asyncio.TimerHandle | None = None

    def spans(self) -> tuple[Span, ...]:
        if self.idle_since is None:
            return (Span(-math.inf, math.inf),)
        if self.plan is None:
            self.plan = self.gaps.plan(self.idle_since, self.start_seconds)
        return self.plan

    def span_at(self, now: float) -> Span | None:
        return next((span for span in self.spans() if span.begin <= now < span.end), None)

    def silence(self) -> None:
        if self.alarm is not None:
            self.alarm.cancel()
            self.alarm = None


class Habits:
    """`on_expected` is called when a seat that was released should be claimed for again."""

    def __init__(self, on_expected: Callable[[SeatKey], object]) -> None:
        self._on_expected = on_expected
        self._habits: OrderedDict[SeatKey, _Habit] = OrderedDict()  # least lately used first

    def used(self, seat: SeatKey, at: float, *, busy: bool) -> None:
        """Its last request ended `at` this time or, if it is `busy`, was open then."""
        habit = self._of(seat, at)
        self._habits.move_to_end(seat)
        since = habit.idle_since
        if since is not None and at - since >= _SHORTEST_GAP_SECONDS:
            habit.gaps.add(since, at)
        elif since is not None and not busy:
            at = max(at, since)
        habit.idle_since, habit.plan = None if busy else at, None
        habit.silence()

    def claim_took(self, seat: SeatKey, seconds: float) -> None:
        if habit := self._habits.get(seat):
            habit.start_seconds = max(seconds, (seconds + habit.start_seconds) / 2)

    def idle_in(self, seat: SeatKey, used_at: float) -> float:
        """Seconds for which the seat should still hold an instance."""
        now = monotonic()
        span = self._of(seat, used_at).span_at(now)
        return span.end - now if span else 0

    def take_expectation(self, seat: SeatKey) -> bool:
        """True, once for each, while a request is expected that the seat was released before."""
        habit = self._habits.get(seat)
        span = habit.span_at(monotonic()) if habit else None
        if habit is None or span is None or span in (habit.spans()[0], habit.claimed_for):
            return False
        habit.claimed_for = span
        return True

    def set_alarm(self, seat: SeatKey) -> None:
        if habit := self._habits.get(seat):
            habit.silence()
            now = monotonic()
            if due := next((span.begin for span in habit.spans() if span.begin > now), None):
                loop = asyncio.get_running_loop()
                habit.alarm = loop.call_later(due - now + 0.002, self._on_expected, seat)

    def forget(self, seat: SeatKey) -> None:
        if habit := self._habits.pop(seat, None):
            habit.silence()

    def forget_all(self, function: Key | None = None) -> None:
        for seat in [s for s in self._habits if function in (None, s.function)]:
            self.forget(seat)

    def _of(self, seat: SeatKey, used_at: float) -> _Habit:
        if seat not in self._habits:
            if len(self._habits) >= MAX_SEATS:
                self.forget(next(iter(self._habits)))
            self._habits[seat] = _Habit(used_at)
        return self._habits[seat]
