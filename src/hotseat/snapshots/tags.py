"""What the tags of a seat's repository mean."""

import hashlib
import re
from typing import NamedTuple

ALIAS = "hibernate"

_NUMBER = r"(0|[1-9][0-9]{0,17})"
_POSITION = re.compile(rf"{_NUMBER}-{_NUMBER}")
_FENCE = re.compile(rf"fence-{_NUMBER}-[0-9a-f]{{16}}")


class Position(NamedTuple):
    """The highest wins. Sequence 0 is for what opens an epoch."""

    epoch: int
    sequence: int

    @property
    def tag(self) -> str:
        return f"{self.epoch}-{self.sequence}"


def position_of(tag: str) -> Position | None:
    match = _POSITION.fullmatch(tag)
    return Position(int(match[1]), int(match[2])) if match else None


def fence_tag(epoch: int, holder: str) -> str:
    """Holds no state. No two holders write the same one, so neither can hide the other's."""
    return f"fence-{epoch}-{hashlib.sha256(holder.encode()).hexdigest()[:16]}"


class Tags:
    """One listing. `positions` and `snapshots` have the newest first; `foreign` are people's."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names
        self.positions = sorted(filter(None, map(position_of, names)), reverse=True)
        self.fences = {tag: int(match[1]) for tag in names if (match := _FENCE.fullmatch(tag))}
        numbered = [position.tag for position in self.positions]
        self.snapshots = numbered or ([ALIAS] if ALIAS in names else [])
        self.foreign = sorted(names - {ALIAS, *numbered, *self.fences})
        self.newest = self.positions[0] if self.positions else Position(0, 0)
        self.epoch = max([self.newest.epoch, *self.fences.values()])
