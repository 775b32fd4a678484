"""The requests that wait for one seat, in the order in which they came."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from hotseat.model.instances import Start
from hotseat.proxy.exchange import Exchange
from hotseat.router.turns import Turns


@dataclass(slots=True)
class Place:
    """A request's `memo` from when it first queues, so that after a refusal it has lost nothing."""

    number: int
    deadline: float
    headers: bytes  # its `request_headers`, without a claim
    reservation: tuple[Turns, bytes] | None = None
    sent_at: float = 0
    start: Start = Start.REUSED
    waited: bool = False  # Under a limit, a request also has a place if it is sent at once.
    instance: str = ""  # whose start it tells of
    claim_context: str = ""  # of the span of the start that it waited for


class Queue:
    """`on_overdue` must end the request. Call `watch` after a change, so that it is called."""

    def __init__(self, on_overdue: Callable[[Exchange], None]) -> None:
        self.places: OrderedDict[Exchange, Place] = OrderedDict()
        self.tickets: dict[Exchange, str] = {}  # of those that wait for an instance of their own
        self.next_number = 0
        self._on_overdue = on_overdue
        self._timer: asyncio.TimerHandle | None = None
        self._timer_deadline = 0.0

    @property
    def sharers(self) -> int:
        """How many any instance would do for."""
        return len(self.places) - len(self.tickets)

    def first_sharer(self) -> Exchange:
        return next(exchange for exchange in self.places if exchange not in self.tickets)

    def join(self, exchange: Exchange, timeout: float) -> None:
        place = Place(self.next_number, monotonic() + timeout, exchange.request_headers)
        self.places[exchange] = exchange.memo = place
        self.next_number += 1

    def rejoin(self, exchange: Exchange) -> None:
        place: Place = exchange.memo
        ahead = []
        for other, others_place in self.places.items():
            if others_place.number > place.number:
                break
            ahead.append(other)
        self.places[exchange] = place
        for moved in (exchange, *reversed(ahead)):
            self.places.move_to_end(moved, last=False)

    def leave(self, exchange: Exchange) -> None:
        self.places.pop(exchange, None)
        self.tickets.pop(exchange, None)

    def watch(self) -> None:
        first = next(iter(self.places.values()), None)
        if self._timer is not None and (first is None or first.deadline < self._timer_deadline):
            self._timer.cancel()
            self._timer = None
        if self._timer is None and first is not None:
            self._timer_deadline = first.deadline
            wait = first.deadline - monotonic() + 0.001
            self._timer = asyncio.get_running_loop().call_later(wait, self._expire)

    def _expire(self) -> None:
        self._timer = None
        now = monotonic()
        for exchange in [e for e, place in self.places.items() if place.deadline <= now]:
            if exchange in self.places:
                self._on_overdue(exchange)
        self.watch()
