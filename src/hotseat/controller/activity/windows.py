"""Sums over the last minutes, in steps of equal length."""

from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime

from hotseat.model.instances import Start
from hotseat.model.overview import Sample
from hotseat.wire.tallies import NOTHING, Tally, quantile


@dataclass(slots=True)
class Step:
    """`number` counts steps from 1970, so that all controllers draw the same ones."""

    number: int
    tally: Tally = NOTHING
    warm_seconds: float = 0
    idle_seconds: float = 0
    busy_seconds: float = 0


class Window:
    """Keeps only the steps in which something happened. Times are those of the wall clock."""

    __slots__ = ("_count", "_seconds", "_steps", "tally")

    def __init__(self, step_seconds: int, count: int) -> None:
        self.tally = NOTHING  # of all steps
        self._seconds = step_seconds
        self._count = count
        self._steps: deque[Step] = deque()

    def __bool__(self) -> bool:
        return bool(self._steps)

    def add(self, now: float, tally: Tally) -> None:
        self._step(now).tally += tally
        self.tally += tally

    def add_use(self, now: float, warm: float, idle: float, busy: float) -> None:
        step = self._step(now)
        step.warm_seconds += warm
        step.idle_seconds += idle
        step.busy_seconds += busy

    def expire(self, now: float) -> None:
        while self._steps and self._steps[0].number < now // self._seconds - self._count:
            self.tally -= self._steps.popleft().tally

    def samples(self, since: float, now: float) -> list[Sample]:
        """One for each step that has ended."""
        steps, last = {step.number: step for step in self._steps}, int(now // self._seconds)
        numbers = range(max(last - self._count, int(since // self._seconds)), last)
        return [_sample(steps.get(n) or Step(n), n * self._seconds, self._seconds) for n in numbers]

    def total(self, since: float, now: float) -> Sample:
        whole = Step(
            0,
            self.tally,
            sum(step.warm_seconds for step in self._steps),
            sum(step.idle_seconds for step in self._steps),
            sum(step.busy_seconds for step in self._steps),
        )
        start = max(since, (now // self._seconds - self._count) * self._seconds)
        return _sample(whole, start, now - start)

    def _step(self, now: float) -> Step:
        number = int(now // self._seconds)
        # If the clock is set back, the newest step takes everything until it has caught up.
        if not self._steps or self._steps[-1].number < number:
            self._steps.append(Step(number))
        return self._steps[-1]


def _sample(step: Step, start: float, seconds: float) -> Sample:
    tally = step.tally
    starts = ({Start.REUSED: tally.reused} if tally.reused else {}) | tally.starts
    return Sample(
        time=datetime.fromtimestamp(start, UTC),
        seconds=seconds,
        requests=tally.requests,
        errors=tally.failed + tally.refused,
        starts=starts,
        p50=quantile(tally.latency, 0.5),
        p99=quantile(tally.latency, 0.99),
        warm_seconds=round(step.warm_seconds, 3),
        idle_seconds=round(step.idle_seconds, 3),
        busy_seconds=round(step.busy_seconds, 3),
    )
