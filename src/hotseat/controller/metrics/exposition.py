"""Prometheus's text format, written so that what has not changed costs next to nothing."""

import asyncio
import enum
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

from hotseat.model.keys import Key
from hotseat.reconcile.histogram import Spread

S = TypeVar("S")

# Each takes about a third of a millisecond. Then comes a real pause, not just a turn of the loop,
# because a router may be waiting for the same processor.
_READ_AT_ONCE = 400
_WRITTEN_AT_ONCE = 25
_PAUSE_SECONDS = 0.001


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

    def form(self, labels: bytes, bounds: Sequence[float] = ()) -> bytes:
        """Its lines, with a `%` field for each number: a histogram's running totals, sum and
        count. `labels` is what stands between the braces."""
        name, labels = self.name.encode(), labels.replace(b"%", b"%%")
        braced = b"{%b}" % labels if labels else b""
        if self.kind is not Kind.HISTOGRAM:
            return b"%b%b %%a\n" % (name, braced)
        start = b"%b_bucket{%b" % (name, labels + b"," if labels else b"")
        ends = [*(b"%a" % float(bound) for bound in bounds), b"+Inf"]
        buckets = b"".join([b'%ble="%b"} %%d\n' % (start, end) for end in ends])
        return buckets + b"%b_sum%b %%a\n%b_count%b %%d\n" % (name, braced, name, braced)


# A family, the values of those of its labels that are left to give, and the reading.
Sample = tuple[Family, tuple[str, ...], float | Spread]
Text = dict[Family, bytes]


def label(name: str, value: str) -> bytes:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'.encode(errors="replace")


@functools.lru_cache(4096)
def _form(family: Family, of_key: bytes, values: tuple[str, ...], bounds: Sequence[float]) -> bytes:
    names = family.labels[len(family.labels) - len(values) :]
    return family.form(b",".join(filter(None, [of_key, *map(label, names, values)])), bounds)


def write(samples: Iterable[Sample], of_key: bytes = b"") -> Text:
    """`of_key` are the labels that come before each sample's own."""
    lines: dict[Family, list[bytes]] = {}
    for family, values, reading in samples:
        if isinstance(reading, Spread):
            totals = [*accumulate(reading.counts)]
            form = _form(family, of_key, values, reading.bounds)
            written = form % (*totals, reading.seconds, totals[-1])
        else:
            written = _form(family, of_key, values, ()) % reading
        lines.setdefault(family, []).append(written)
    return {family: b"".join(its) for family, its in lines.items()}


class Section(Generic[S]):
    """The series of every pool or of every function, whose first labels are its key.

    A key's lines are written anew only when `read` gives another state, and go when the key does.
    `write` is given that state and the key's labels. Calls must not overlap.
    """

    def __init__(
        self,
        noun: str,
        keys: Collection[Key],
        read: Callable[[Key], S],
        write: Callable[[S, bytes], Text],
    ) -> None:
        self._noun = noun
        self._keys = keys
        self._read = read
        self._write = write
        self._states: dict[Key, S] = {}
        self._labels: dict[Key, bytes] = {}
        self._lines: defaultdict[Family, dict[Key, bytes]] = defaultdict(dict)
        self._text: Text = {}
        self._stale: set[Family] = set()

    async def text(self) -> Text:
        keys, effort = list(self._keys), 0.0
        for gone in self._states.keys() - keys:
            del self._states[gone], self._labels[gone]
            self._replace(gone, {})
        for key in keys:
            state = self._read(key)
            effort += 1 / _READ_AT_ONCE
            if state is not (known := self._states.get(key)) and state != known:
                self._replace(key, self._write(state, self._labels.get(key) or self._label(key)))
                self._states[key] = state
                effort += 1 / _WRITTEN_AT_ONCE
            if effort >= 1:
                effort = 0
                await asyncio.sleep(_PAUSE_SECONDS)
        while self._stale:
            family = self._stale.pop()
            self._text[family] = b"".join(self._lines[family].values())
        return self._text

    def _label(self, key: Key) -> bytes:
        self._labels[key] = label("namespace", key.namespace) + b"," + label(self._noun, key.name)
        return self._labels[key]

    def _replace(self, key: Key, text: Text) -> None:
        for family, by_key in self._lines.items():
            if family not in text and key in by_key:
                del by_key[key]
                self._stale.add(family)
        for family, lines in text.items():
            self._lines[family][key] = lines
        self._stale.update(text)
