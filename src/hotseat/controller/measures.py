"""What one controller counts of its own work, in plain numbers."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING, Any

from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.reconcile.histogram import Histogram
from hotseat.reconcile.queue import WorkQueue
from hotseat.snapshots.keeping import Keeper, Saved, Terms
from hotseat.snapshots.stores.protocol import Layer

if TYPE_CHECKING:
    from hotseat.snapshots.snapshot import Snapshot


@dataclass(slots=True)
class ClaimCounts:
    """Of one pool. Each write is `won`, a conflict or an error."""

    won: int = 0
    conflicts: int = 0
    errors: int = 0
    fallbacks: int = 0
    waits: Histogram = field(default_factory=Histogram)
    starts: Histogram = field(default_factory=Histogram)


@dataclass(slots=True)
class Transfers:
    """One kind of work on snapshots. One that is cancelled counts for nothing."""

    done: int = 0
    failed: int = 0
    workspace_bytes: int = 0
    seconds: Histogram = field(default_factory=Histogram)
    under_way: dict[object, tuple[Key, float]] = field(default_factory=dict)  # function, since

    @contextlib.contextmanager
    def counting(self, seat: SeatKey | None) -> Iterator[None]:
        assert seat is not None
        mark, began = object(), monotonic()
        self.under_way[mark] = seat.function, began
        try:
            yield
        except Exception:
            self.failed += 1
            raise
        else:
            self.done += 1
            self.seconds.observe(monotonic() - began)
        finally:
            del self.under_way[mark]


@dataclass
class Measures:
    queues: list[WorkQueue[Any]] = field(default_factory=list)
    saves: Transfers = field(default_factory=Transfers)
    restores: Transfers = field(default_factory=Transfers)
    conclusions: Transfers = field(default_factory=Transfers)
    sent_bytes: int = 0
    start_failures: Counter[Key] = field(default_factory=Counter)  # by function, while it exists


class MeasuredKeeper:
    def __init__(self, keeper: Keeper, measures: Measures) -> None:
        self._keeper = keeper
        self._measures = measures

    async def restore(
        self, instance: Instance, terms: Terms, likely: tuple[Layer, ...] = ()
    ) -> Saved:
        with self._measures.restores.counting(instance.seat):
            saved = await self._keeper.restore(instance, terms, likely)
        self._measures.restores.workspace_bytes += saved.workspace_bytes
        return saved

    async def save(self, instance: Instance, terms: Terms) -> Saved:
        with self._measures.saves.counting(instance.seat):
            saved = await self._keeper.save(instance, terms)
        self._measures.saves.workspace_bytes += saved.workspace_bytes
        self._measures.sent_bytes += saved.sent_bytes
        return saved

    async def conclude(self, seat: SeatKey, epoch: int, terms: Terms) -> "Snapshot | None":
        with self._measures.conclusions.counting(seat):
            latest = await self._keeper.conclude(seat, epoch, terms)
        self._measures.conclusions.workspace_bytes += latest.workspace_bytes if latest else 0
        return latest

    async def memory_lost(self, instance: Instance) -> str | None:
        return await self._keeper.memory_lost(instance)

    async def has_left_workspace(self, seat: SeatKey) -> bool:
        return await self._keeper.has_left_workspace(seat)

    async def discard(self, seat: SeatKey) -> None:
        await self._keeper.discard(seat)
