"""Prometheus's text format, written so that what has not changed costs next to nothing."""

import asyncio
import enum
import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

from hotseat.model.keys import Key
from hotseat.reconcile.histogram import Spread

S = TypeVar("S")

# Between two turns of the loop: each is about a quarter of a millisecond.
_READ_AT_ONCE = 200
_WRITTEN_AT_ONCE = 10


class Kind(enum.Enum):
    """Counters, histograms and plain gauges are each controller's own, and add up. Every
    controller has the whole of a shared gauge."""

    COUNTER = "counter"
    HISTOGRAM = "histogram"
    GAUGE = "gauge"
    SHARED = "shared gauge"


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    kind: Kind
    labels: tuple[str, ...]
    meaning: str

    @functools.cached_property
    def head(self) -> bytes:
        kind = Kind.GAUGE if self.kind is Kind.SHARED else self.kind
        meaning = self.meaning.replace("`", "")
        return f"# HELP {self.name} {meaning}.\n# TYPE {self.name} {kind.value}\n".encode()

    def lines(self, labels: Sequence[str], value: float | Spread) -> str:
        """`labels` are each `name="value"`."""
        name, inside = self.name, ",".join(labels)
        braced = f"{{{inside}}}" if inside else ""
        if not isinstance(value, Spread):
            return f"{name}{braced} {value + 0}\n"  # The sum makes a number of a bool.
        start = f"{name}_bucket{{{inside}{',' if inside else ''}le="
        totals = list(accumulate(value.counts))
        buckets = [f"{start}{end}{n}\n" for end, n in zip(_ends(value.bounds), totals, strict=True)]
        sums = f"{name}_sum{braced} {value.seconds}\n{name}_count{braced} {totals[-1]}\n"
        return "".join(buckets) + sums


# A family, the values of those of its labels that are left to give, and the reading.
Sample = tuple[Family, tuple[str, ...], float | Spread]
Text = dict[Family, bytes]


@functools.cache
def _ends(bounds: tuple[float, ...]) -> list[str]:
    return [f'"{bound}"}} ' for bound in (*map(float, bounds), "+Inf")]


@functools.lru_cache(1024)
def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'


def write(samples: Iterable[Sample], first_labels: Sequence[str] = ()) -> Text:
    lines: dict[Family, str] = {}
    for family, values, reading in samples:
        labels = first_labels
        if values:
            labels = [*labels, *map(_label, family.labels[len(labels) :], values)]
        lines[family] = lines.get(family, "") + family.lines(labels, reading)
    return {family: text.encode(errors="replace") for family, text in lines.items()}


class Section(Generic[S]):
    """The series of every pool or of every function, whose first labels are its key.

    A key's lines are written anew only when `read` gives another state, and go when the key does.
    Calls must not overlap.
    """

    def __init__(
        self,
        noun: str,
        keys: Collection[Key],
        read: Callable[[Key], S],
        samples: Callable[[S], Iterable[Sample]],
    ) -> None:
        self._noun = noun
        self._keys = keys
        self._read = read
        self._samples = samples
        self._states: dict[Key, S] = {}
        self._lines: dict[Family, dict[Key, bytes]] = {}
        self._text: Text = {}
        self._stale: set[Family] = set()

    async def text(self) -> Text:
        keys, effort = list(self._keys), 0.0
        for gone in self._states.keys() - keys:
            del self._states[gone]
            self._replace(gone, {})
        for key in keys:
            state = self._read(key)
            effort += 1 / _READ_AT_ONCE
            if state != self._states.get(key):
                labels = _label("namespace", key.namespace), _label(self._noun, key.name)
                self._replace(key, write(self._samples(state), labels))
                self._states[key] = state
                effort += 1 / _WRITTEN_AT_ONCE
            if effort >= 1:
                effort = 0
                await asyncio.sleep(0)
        while self._stale:
            family = self._stale.pop()
            self._text[family] = b"".join(self._lines[family].values())
        return self._text

    def _replace(self, key: Key, text: Text) -> None:
        for family in self._lines.keys() - text.keys():
            if self._lines[family].pop(key, None):
                self._stale.add(family)
        for family, lines in text.items():
            by_key = self._lines.setdefault(family, {})
            if by_key.get(key) != lines:
                by_key[key] = lines
                self._stale.add(family)
