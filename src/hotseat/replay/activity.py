"""When one seat was in use, as finely as a controller can tell."""

from array import array
from collections.abc import Iterable, Iterator
from random import Random

from hotseat.decisions.idling import LATE_SECONDS

# So many calls in a minute leave a gap of a second in fewer than one such minute of thirty.
_DENSE_CALLS = 600


class Activity:
    """Stretches of use, in order. Calls that no report could tell apart are one stretch."""

    def __init__(self) -> None:
        self.begins = array("d")
        self.ends = array("d")
        self.longest_calls = array("d")
        self.calls = 0
        self.unseen_idle_seconds = 0.0

    def add(self, time: float, duration: float) -> None:
        """A call that is not earlier than any before it."""
        self.calls += 1
        if not self.ends or time - self.ends[-1] >= LATE_SECONDS:
            self.begins.append(time)
            self.ends.append(time + duration)
            self.longest_calls.append(duration)
            return
        if time > self.ends[-1]:
            self.unseen_idle_seconds += time - self.ends[-1]
        if time + duration > self.ends[-1]:
            self.ends[-1] = time + duration
        if duration > self.longest_calls[-1]:
            self.longest_calls[-1] = duration

    def add_dense(self, begin: float, count: int, duration: float) -> None:
        """A minute of calls that follow each other too closely to be worth placing."""
        self.add(begin, duration)
        idle = max(0.0, begin + 60 - self.ends[-1])
        self.unseen_idle_seconds += idle * max(0.0, 1 - duration / 60) ** count
        self.ends[-1] = max(self.ends[-1], begin + 60)
        self.calls += count - 1

    def __iter__(self) -> Iterator[tuple[float, float, float]]:
        return zip(self.begins, self.ends, self.longest_calls, strict=True)


def of_calls(times: Iterable[float], durations: Iterable[float], origin: float) -> Activity:
    activity = Activity()
    for time, duration in sorted(zip(times, durations, strict=True)):
        activity.add(time - origin, duration)
    return activity


def of_counts(counts: Iterable[tuple[int, int]], duration: float, random: Random) -> Activity:
    """From minutes in order, each with its number of calls, which fall anywhere within it."""
    activity = Activity()
    for minute, count in counts:
        if count >= _DENSE_CALLS:
            activity.add_dense(60.0 * minute, count, duration)
        else:
            for fraction in sorted([random.random() for _ in range(count)]):
                activity.add(60 * (minute + fraction), duration)
    return activity
