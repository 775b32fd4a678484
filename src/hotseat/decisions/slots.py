"""Who may run in one instance. The runtime imports this, so: standard library only.

1. A slot is taken by a holder or by a reservation, and nothing is counted apart from those.
2. Turns get reservations in the order in which they came.
3. While a turn waits, a request under a limit enters only with a reservation.

Each request and turn brings its own limit, so a change of limit needs no word to the gate.
"""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

H = TypeVar("H", bound=Hashable)

RESERVATION_SECONDS = 1.0


class Slots(Generic[H]):
    """Call `grant` after anything that adds a turn or frees a slot."""

    def __init__(self) -> None:
        self.holders: set[H] = set()
        self.turns: OrderedDict[bytes, int] = OrderedDict()  # with their limits
        self.reservations: dict[bytes, float] = {}  # with their deadlines

    def enter(self, holder: H, limit: int, turn: bytes = b"") -> bool:
        """A limit of 0 is none. A turn whose reservation has gone counts for nothing."""
        reserved = self.reservations.pop(turn, None) is not None
        if limit and not reserved and (self.turns or not self._has_room(limit)):
            return False
        self.holders.add(holder)
        return True

    def leave(self, holder: H) -> None:
        self.holders.remove(holder)

    def wait(self, turn: bytes, limit: int) -> None:
        if turn not in self.reservations:
            self.turns.setdefault(turn, limit)

    def drop(self, turn: bytes) -> None:
        """Give up a turn or its reservation, if either is still there."""
        self.turns.pop(turn, None)
        self.reservations.pop(turn, None)

    def grant(self, now: float) -> list[bytes]:
        """Reserve the free slots, and say for which turns."""
        granted = []
        while self.turns and self._has_room(next(iter(self.turns.values()))):
            turn, _ = self.turns.popitem(last=False)
            self.reservations[turn] = now + RESERVATION_SECONDS
            granted.append(turn)
        return granted

    def overdue(self, now: float) -> list[bytes]:
        return [turn for turn, deadline in self.reservations.items() if deadline <= now]

    def _has_room(self, limit: int) -> bool:
        return len(self.holders) + len(self.reservations) < limit
