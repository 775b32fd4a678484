"""A log: each row is a call."""

import contextlib
import math
import statistics
from array import array
from collections.abc import Iterator, Mapping
from itertools import chain

from hotseat.model.text import quoted
from hotseat.replay import activity, numbers
from hotseat.replay.columns import Column, is_timer, plain
from hotseat.replay.dialect import UNIT_SECONDS, Dialect
from hotseat.replay.rows import Row
from hotseat.replay.sample import Sample
from hotseat.replay.times import Times
from hotseat.replay.trace import Progress, Seat, Trace

_NO_VALUE = ("", "-", "na", "n/a", "null", "none", "nan")
_MAX_ASSUMED_MEDIAN_SECONDS = 300


class Calls:
    def __init__(
        self,
        roles: Mapping[str, Column],
        head: list[Row],
        dialect: Dialect,
        seed: int,
        max_calls: int,
    ) -> None:
        self._dialect = dialect
        self._time = roles.get("time") or roles.get("date") or roles["end"]
        self._by_end = self._time is roles.get("end")
        self._date = roles.get("date") if "time" in roles else None
        self._duration = roles.get("duration")
        self._end = None if self._duration or self._by_end else roles.get("end")
        self._function, self._tenant = roles.get("function"), roles.get("tenant")
        self._trigger = roles.get("trigger")
        times = [self._when(cells, self._time) for _, cells in head]
        durations = {cells[self._duration.place] for _, cells in head} if self._duration else set()
        self._mark = dialect.decimal_mark or numbers.decimal_mark(chain(times, durations))
        unit = dialect.time_unit or self._time.unit
        self._times = Times(times, unit, dialect.date_order, self._mark)
        unit = dialect.duration_unit or (self._duration and self._duration.unit)
        self._unit_seconds = UNIT_SECONDS[unit or "s"]
        self._unit_assumed = not unit and any(map(_is_bare, durations))
        if self._duration and self._unit_assumed:
            _require_plausible_seconds(self._duration, head, self._mark)
        self._first, self._last = math.inf, -math.inf
        self._without_duration = 0
        self._sample: Sample[tuple[bool, array[float], array[float]]] = Sample(max_calls, seed)

    def add(self, cells: list[str]) -> None:
        function = cells[self._function.place].strip() if self._function else ""
        tenant = cells[self._tenant.place].strip() if self._tenant else ""
        key = self._sample.key(f"{function}\0{tenant or 'default'}")
        if key is None:
            return
        time = self._seconds(cells, self._time)
        duration = self._duration_of(cells, time)
        if self._by_end:
            time -= duration
        if time < self._first:
            self._first = time
        if time + duration > self._last:
            self._last = time + duration
        timer = is_timer(cells, self._trigger)
        seat = self._sample.seats.get(key)
        if seat is None:
            self._sample.put(key, seat := (timer, array("d"), array("d")))
        elif seat[0] and not timer:
            self._sample.seats[key] = False, seat[1], seat[2]
        seat[1].append(time)
        seat[2].append(duration)
        self._sample.grow(key, 1)

    def _when(self, cells: list[str], column: Column) -> str:
        text = cells[column.place]
        if self._date and ":" in text.lstrip()[:3]:
            return f"{cells[self._date.place].strip()} {text.strip()}"
        return text

    def _seconds(self, cells: list[str], column: Column) -> float:
        try:
            return self._times.seconds(self._when(cells, column))
        except ValueError as error:
            raise ValueError(f"column {quoted(column.name)}: {error}") from None

    def _duration_of(self, cells: list[str], time: float) -> float:
        if self._end:
            if (duration := self._seconds(cells, self._end) - time) < 0:
                raise ValueError("the call ends before it starts")
            return duration
        if not self._duration or cells[self._duration.place].strip().lower() in _NO_VALUE:
            self._without_duration += 1
            return self._dialect.default_duration
        try:
            return numbers.duration(cells[self._duration.place], self._mark, self._unit_seconds)
        except ValueError as error:
            raise ValueError(f"column {quoted(self._duration.name)}: {error}") from None

    def trace(self, progress: Progress) -> Trace:
        seats = [
            Seat(timer, activity.of_calls(times, durations, self._first))
            for _, (timer, times, durations) in self._sample.drained(progress)
        ]
        return Trace(seats, self._last - self._first, self._sample.share, list(self._notes()))

    def _notes(self) -> Iterator[str]:
        if self._times.assumed_unit:
            yield f"{quoted(self._time.name)} names no unit: read as seconds (--time-unit)"
        if self._duration and self._unit_assumed:
            yield f"{quoted(self._duration.name)} names no unit: read as seconds (--duration-unit)"
        if self._without_duration:
            seconds = self._dialect.default_duration
            yield f"calls without a duration: {self._without_duration:,}, taken as {seconds:g}s"
        for role, column in (("function", self._function), ("tenant", self._tenant)):
            if column is None:
                yield f"no {role} column: all calls are of one {role} (--column {role}=NAME)"
            elif role not in plain(column.name) and role not in self._dialect.columns:
                yield f"{quoted(column.name)} is read as the {role} (--column {role}=NAME)"


def _is_bare(duration: str) -> bool:
    return duration.strip()[-1:].isdigit() and ":" not in duration


def _require_plausible_seconds(column: Column, head: list[Row], mark: str | None) -> None:
    values = []
    for _, cells in head:
        if _is_bare(text := cells[column.place]):
            with contextlib.suppress(ValueError):  # Reading its row reports it, with the line.
                values.append(numbers.number(text, mark))
    median = statistics.median_low([value for value in values if value > 0] or [0])
    if median > _MAX_ASSUMED_MEDIAN_SECONDS:
        raise ValueError(
            f"column {quoted(column.name)} names no unit, and its typical value, {median:.0f}, is "
            "unlikely to be seconds; say which it is with --duration-unit ns, us, ms or s"
        )
