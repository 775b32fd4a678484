"""Leads a seat's waiting requests to its instances, oldest first, as these have room."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic

from hotseat.model.instances import Start
from hotseat.proxy.exchange import Exchange
from hotseat.router import timing
from hotseat.router.instance import Instance
from hotseat.router.queue import Place, Queue
from hotseat.router.roster import Roster
from hotseat.router.turns import Turns

_REST_SECONDS = 0.25


def _preference(instance: Instance) -> tuple[int, float]:
    return instance.load, instance.rank


class Usher:
    """Sending a request may end it, and so lead back here: nothing is remembered across a send.

    `on_change` follows whatever a gate or a timer caused, and hears if the controller must know.
    """

    def __init__(self, queue: Queue, roster: Roster, on_change: Callable[[bool], None]) -> None:
        self.timeout_seconds = 0.0
        self.untold = ""  # the instance whose answers say `recovered`, even if they did not wait
        self.ready: list[Instance] = []  # that need no usher; changed only in place
        self.unlimited: list[Instance] = []
        self.limited: list[Instance] = []
        self._queue = queue
        self._roster = roster
        self._on_change = on_change

    def survey(self) -> None:
        """Call whenever the roster has changed."""
        usable = self._roster.usable()
        self.unlimited = [instance for instance in usable if not instance.limit]
        self.ready[:] = () if self.untold else self.unlimited
        self.limited = [instance for instance in usable if instance.limit]

    def advance(self) -> None:
        """Send all that can be sent, and keep turns at the gates for the rest."""
        queue = self._queue
        while queue.sharers:
            free = self.unlimited or [i for i in self.limited if i.seems_free]
            if not free:
                break
            self.send(queue.first_sharer(), min(free, key=_preference))
        # At every gate, since nobody knows which has a slot first.
        for instance in self.limited:
            wanted = min(queue.sharers, instance.most_turns)
            if wanted and instance.turns is None:
                instance.turns = self._call(instance)
            if instance.turns is not None:
                instance.turns.keep(wanted)
        queue.watch()

    def send(self, exchange: Exchange, instance: Instance, turn: bytes = b"") -> None:
        """Whatever goes wrong, the request is out of the others' way afterwards."""
        self._queue.leave(exchange)
        if turn and instance.turns is not None:
            exchange.memo.reservation = instance.turns, turn
        try:
            self._forward(exchange, instance, turn)
        except Exception:
            exchange.caller.crash()

    def _forward(self, exchange: Exchange, instance: Instance, turn: bytes) -> None:
        place: Place = exchange.memo
        if instance.limit:
            exchange.provisional = confirm = exchange.may_be_long
            exchange.request_headers = place.headers + instance.claim_header(turn, confirm=confirm)
        headers, place.start, place.sent_at = instance.reused, Start.REUSED, monotonic()
        untold = instance.name == self.untold and not any(e.responded for e in instance.holders)
        if untold or place.number < instance.first_place:
            place.instance = instance.name
            place.start, place.claim_context = instance.endpoint.start, instance.endpoint.trace
            headers = instance.response_headers(place.start)
        if place.waited:
            headers += timing.header(
                exchange.taken_at, place.sent_at, place.start, instance.came_at
            )
        exchange.forward(instance, headers, self.timeout_seconds)

    def take_back(self, exchange: Exchange) -> None:
        """Undo `send`, for a request that has left its instance."""
        place: Place = exchange.memo
        exchange.request_headers, exchange.provisional = place.headers, False
        if place.reservation is not None and not exchange.responded:
            turns, turn = place.reservation
            turns.give_back(turn)
        place.reservation = None

    def rest(self, instance: Instance) -> None:
        """Leave an instance alone for a moment, while the controller looks into it."""
        if instance.resting or instance.retired or instance.ticket:
            return
        instance.resting, instance.contended = True, False
        instance.hang_up()
        self.survey()
        self._on_change(True)
        asyncio.get_running_loop().call_later(_REST_SECONDS, self._wake, instance)

    def _wake(self, instance: Instance) -> None:
        instance.resting = False
        if not instance.retired:
            self.survey()
            self.advance()
            self._on_change(False)

    def _call(self, instance: Instance) -> Turns:
        return Turns(
            instance.endpoint,
            instance.connect_timeout,
            on_grant=partial(self._granted, instance),
            on_stuck=partial(self._on_change, True),
            on_end=partial(self._line_ended, instance),
        )

    def _granted(self, instance: Instance, turn: bytes, to_spare: bool) -> None:
        if to_spare:
            instance.contended = False
        if self._queue.sharers:
            self.send(self._queue.first_sharer(), instance, turn)
        elif instance.turns is not None:
            instance.turns.give_back(turn)
        self.advance()
        self._on_change(False)

    def _line_ended(self, instance: Instance, sound: bool) -> None:
        instance.turns, instance.contended = None, False
        if not sound:
            self.rest(instance)
        self.advance()
        self._on_change(False)
