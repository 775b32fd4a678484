"""What a part is given, and what it gives back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.errors import CannotMeasure
from benchmarks.peers import Peers

MIB = 1024 * 1024


@dataclass(frozen=True)
class Run:
    """`folder` is empty, belongs to one part, and is removed after it."""

    folder: Path
    peers: Peers
    quick: bool
    trace: Path | None = None
    minutes: float | None = None


@dataclass(frozen=True)
class Figure:
    """Hotseat's `value`, perhaps beside a peer's. Without a limit it is there for context."""

    name: str
    unit: str
    value: float
    peer: str | None = None
    peer_value: float | None = None
    max_ratio: float | None = None
    max_value: float | None = None
    min_ratio: float | None = None

    def __post_init__(self) -> None:
        if self.max_ratio is not None and self.ratio is None:
            raise CannotMeasure(f"{self.name}: {self.peer} measured {self.peer_value}")

    @property
    def ratio(self) -> float | None:
        return self.value / self.peer_value if self.peer_value else None

    @property
    def met(self) -> bool | None:
        limits = ((self.ratio, self.max_ratio), (self.value, self.max_value))
        verdicts = [got <= most for got, most in limits if got is not None and most is not None]
        if self.min_ratio is not None:
            verdicts.append((self.ratio or 0) >= self.min_ratio)
        return all(verdicts) if verdicts else None


def p90(samples: Sequence[float]) -> float:
    return percentile(samples, 90)


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank, so always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]
