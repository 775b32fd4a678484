"""The Azure format: each row is a seat, with its number of calls in each minute."""

from array import array
from collections.abc import Mapping
from itertools import pairwise
from random import Random

from hotseat.model.text import quoted
from hotseat.replay import activity, numbers
from hotseat.replay.columns import Column, is_timer, minutes_of, plain
from hotseat.replay.dialect import Dialect
from hotseat.replay.rows import Row, Table
from hotseat.replay.sample import Sample
from hotseat.replay.trace import Progress, Seat, Trace

# A minute's further calls merge into stretches, and take no more memory.
_CALLS_THAT_WEIGH = 30


class Counts:
    def __init__(
        self,
        table: Table,
        roles: Mapping[str, Column],
        head: list[Row],
        dialect: Dialect,
        seed: int,
        max_calls: int,
    ) -> None:
        minutes = minutes_of(table.header)
        for (minute, _), (following, _) in pairwise(minutes):
            if following != minute + 1:
                problem = f"after minute {minute} comes {following}"
                raise ValueError(f"{problem}; the Azure format has one column for each minute")
        self._header = table.header
        self._minutes = [(minute - minutes[0][0], place) for minute, place in minutes]
        self._trigger = roles.get("trigger")
        names = {plain(name): place for place, name in enumerate(table.header)}
        self._names = [names[name] for name in ("hashowner", "hashapp") if name in names]
        self._names += [roles[role].place for role in ("function", "tenant") if role in roles]
        used = {*self._names, *(place for _, place in minutes), *(c.place for c in roles.values())}
        self._unused = [n for place, n in enumerate(table.header) if place not in used and n]
        texts = {cells[place] for _, cells in head for _, place in minutes}
        self._mark = dialect.decimal_mark or numbers.decimal_mark(texts)
        self._duration = dialect.default_duration
        self._sample: Sample[tuple[bool, array[int], array[int]]] = Sample(max_calls, seed)

    def add(self, cells: list[str]) -> None:
        names = [cells[place].strip() for place in self._names]
        if "".join(names).lower() in ("", "total", "totals", "sum", "grand total"):
            raise ValueError("this row names no function; remove it if it is a total")
        key = self._sample.key("\0".join(names))
        if key is None:
            return
        while key in self._sample.seats:  # Azure lists a function again for another trigger.
            key += len(self._sample.seats)
        minutes, counts = array("i"), array("q")
        for minute, place in self._minutes:
            if cells[place] != "0" and (count := self._count(cells, place)):
                minutes.append(minute)
                counts.append(count)
        if counts:
            self._sample.put(key, (is_timer(cells, self._trigger), minutes, counts))
            self._sample.grow(key, sum(min(count, _CALLS_THAT_WEIGH) for count in counts))

    def _count(self, cells: list[str], place: int) -> int:
        try:
            return numbers.count(cells[place], self._mark)
        except ValueError as error:
            raise ValueError(f"column {quoted(self._header[place])}: {error}") from None

    def trace(self, progress: Progress) -> Trace:
        seats = []
        for key, (timer, minutes, counts) in self._sample.drained(progress):
            pairs = zip(minutes, counts, strict=True)
            seats.append(Seat(timer, activity.of_counts(pairs, self._duration, Random(key))))
        unused = f"columns that are not read: {quoted(', '.join(self._unused))}"
        seconds = 60.0 * len(self._minutes)
        return Trace(seats, seconds, self._sample.share, [unused] if self._unused else [])
