"""What the routers last said of each seat, here or to another controller."""

import asyncio
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from hotseat.model.instances import Instance
from hotseat.model.keys import SeatKey
from hotseat.model.seat_terms import SeatTerms
from hotseat.wire import tracing
from hotseat.wire.gossip import Relayed
from hotseat.wire.messages import SeatLoad

# A router, and the controller that it is linked to.
_Source = tuple[str, str]


class Loads:
    """Holds no sum, only each linked router's own word, which goes when its link does."""

    def __init__(self, me: str) -> None:
        self.on_load: list[Callable[[SeatLoad, bool], None]] = []  # with whether it is news
        self._me = me
        self._reported = asyncio.Event()
        self._seats: dict[SeatKey, dict[_Source, Relayed]] = {}
        self._refused: set[tuple[SeatKey, _Source]] = set()  # since their last word

    def put(self, home: str, relayed: Relayed) -> None:
        load, source = relayed.load, (relayed.router, home)
        before = self._seats.get(load.key, {}).get(source)
        is_news = not (before and _repeats(relayed, before)) or (load.key, source) in self._refused
        self._refused.discard((load.key, source))
        if load.queued or load.running:
            self._seats.setdefault(load.key, {})[source] = relayed
        elif self._seats.get(load.key, {}).pop(source, None) and not self._seats[load.key]:
            del self._seats[load.key]
        for listener in self.on_load:
            listener(load, is_news)
        self._reported.set()

    async def next_report(self) -> None:
        self._reported.clear()
        await self._reported.wait()

    def heard_by(self, home: str) -> list[Relayed]:
        return [r for loads in self._seats.values() for s, r in loads.items() if s[1] == home]

    def busy_instances(self) -> set[tuple[SeatKey, str]]:
        by_seat = self._seats.items()
        return {
            (seat, i) for seat, loads in by_seat for r in loads.values() for i in r.load.running
        }

    def busy(self, seat: SeatKey) -> bool:
        return seat in self._seats

    def queued(self, seat: SeatKey) -> int:
        return sum(relayed.load.queued for relayed in self._of(seat))

    def note_refusal(self, seat: SeatKey) -> bool:
        """False if all who are known to wait have been refused already."""
        loads = self._seats.get(seat, {}).items()
        due = {(seat, source) for source, relayed in loads if relayed.load.queued} - self._refused
        self._refused |= due
        return bool(due)

    def running(self, instance: Instance) -> int:
        loads = self._of(instance.seat) if instance.seat else ()
        return sum(relayed.load.running.get(instance.name, 0) for relayed in loads)

    def in_flight(self, seat: SeatKey) -> int:
        return sum(sum(relayed.load.running.values()) for relayed in self._of(seat))

    def streaming(self, instance: Instance) -> bool:
        loads = self._of(instance.seat) if instance.seat else ()
        return any(instance.name in relayed.load.streaming for relayed in loads)

    def asks_me(self, seat: SeatKey) -> bool:
        """Whether requests that any instance of the seat would do for wait on this controller."""
        return any(
            r.server == self._me and r.load.queued > len(r.load.tickets) for r in self._of(seat)
        )

    def tickets(self, seat: SeatKey, *, mine: bool = False) -> list[str]:
        """Those of the oneshot requests that wait."""
        asking = (r for r in self._of(seat) if r.server == self._me or not mine)
        return [ticket for relayed in asking for ticket in relayed.load.tickets]

    def terms_of(self, seat: SeatKey, ticket: str) -> SeatTerms | None:
        told = (relayed.load.ticket_terms.get(ticket) for relayed in self._of(seat))
        return next(filter(None, told), None)

    def trace_of(self, seat: SeatKey, ticket: str | None) -> str:
        """The context of a request that waits, and of a sampled one if there is any."""
        told = filter(None, (relayed.load.traces.get(ticket or "") for relayed in self._of(seat)))
        return max(told, key=tracing.is_sampled, default="")

    def _of(self, seat: SeatKey) -> Iterable[Relayed]:
        return self._seats.get(seat, {}).values()


def _repeats(new: Relayed, old: Relayed) -> bool:
    return new.server == old.server and old.load == replace(
        new.load, idle_seconds=old.load.idle_seconds
    )


def ended(load: SeatLoad) -> SeatLoad:
    """What stands for a load when its router is gone."""
    return SeatLoad(key=load.key, queued=0, running={}, idle_seconds=0)
