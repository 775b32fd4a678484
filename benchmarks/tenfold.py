"""Comparing an installation with one of ten times its size."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple, TypeVar

import psutil

from benchmarks.calling import get
from benchmarks.errors import CannotMeasure
from benchmarks.figures import MIB, Figure, Run
from benchmarks.processes import cpu_seconds
from benchmarks.wrk import send_load

MAX_COST = 1.3
# Ten times, and a tenth for the allocator, which grows tables in steps.
MAX_MEMORY = 11

# Long enough for the refill and the statuses that follow a claim.
_AFTER_START_SECONDS = 0.4

S = TypeVar("S")
T = TypeVar("T")


class Sizes(NamedTuple):
    """`what` is counted by both, such as "seats"."""

    small: int
    what: str

    @property
    def both(self) -> tuple[int, int]:
        return self.small, self.small * 10

    def figure(
        self, name: str, unit: str, pair: Iterable[float], max_ratio: float | None = None
    ) -> Figure:
        small, large = pair
        name = f"{self.small * 10:,} {self.what}: {name}"
        return Figure(name, unit, large, f"with {self.small:,}", small, max_ratio)


class Start(NamedTuple):
    """`cpu_ms` includes what the start causes afterwards."""

    ms: float
    cpu_ms: float


def in_turn(sides: Sequence[S], rounds: int, sample: Callable[[S, int], T]) -> list[list[T]]:
    """Each side's samples. They take turns to be first, as the machine's speed drifts."""
    samples: list[list[T]] = [[] for _ in sides]
    for number in range(rounds):
        for side, its in list(zip(sides, samples, strict=True))[:: -1 if number % 2 else 1]:
            its.append(sample(side, number))
    return samples


def start(
    port: int, headers: Mapping[str, str], controller: psutil.Process, kind: str = "claimed"
) -> Start | None:
    """A seat's first request. None if it did not start in that way, as when it had to wait."""
    before, began = cpu_seconds([controller]), time.perf_counter()
    answer = get(port, "/", headers)
    elapsed = time.perf_counter() - began
    time.sleep(_AFTER_START_SECONDS)
    used = cpu_seconds([controller]) - before
    return Start(elapsed * 1000, used * 1000) if answer.headers["X-Hotseat-Start"] == kind else None


def start_figures(sizes: Sizes, name: str, samples: Sequence[list[Start | None]]) -> list[Figure]:
    kept = [list(filter(None, its)) for its in samples]
    if any(len(good) * 2 < len(its) for good, its in zip(kept, samples, strict=True)):
        raise CannotMeasure(f"most first requests were not {name}; take load off this machine")
    times = (median(each.ms for each in its) for its in kept)
    cpu = (median(each.cpu_ms for each in its) for its in kept)
    return [
        sizes.figure(name, "ms", times, MAX_COST),
        sizes.figure(f"controller's CPU for {name}", "ms", cpu, MAX_COST),
    ]


def request_cpu_us(
    run: Run, port: int, targets: Sequence[str], charged: Sequence[psutil.Process]
) -> float:
    wrk = run.peers.wrk()
    send_load(wrk, port, targets, 1)  # Idle connections to the instances have closed meanwhile.
    before = cpu_seconds(charged)
    load = send_load(wrk, port, targets, 1 if run.quick else 2)
    return (cpu_seconds(charged) - before) * 1e6 / load.responses


def idle_cpu_ms(run: Run, sides: Sequence[Sequence[psutil.Process]]) -> list[float]:
    """For each second, over a whole number of the periods at which a controller works."""
    seconds = 5 if run.quick else 30
    time.sleep(2)
    before = [cpu_seconds(side) for side in sides]
    time.sleep(seconds)
    after = map(cpu_seconds, sides)
    return [(end - began) * 1000 / seconds for began, end in zip(before, after, strict=True)]


def rss_mib(*processes: psutil.Process) -> float:
    return float(sum(process.memory_info().rss for process in processes)) / MIB
