"""An instance for each request, destroyed after it.

A request holds a ticket while it waits, and its instance while it runs. Routers report both as
absolute state, so the end of the request, of its caller or of its router all look the same here.
"""

from collections.abc import Sequence

from hotseat.controller.mesh import Mesh
from hotseat.controller.seat_book import SeatState
from hotseat.controller.starting import Starter
from hotseat.controller.world import World
from hotseat.decisions.versions import Option, with_terms
from hotseat.model.functions import Function
from hotseat.model.instances import Phase


class Oneshots:
    def __init__(self, world: World, mesh: Mesh, starter: Starter) -> None:
        self._world = world
        self._mesh = mesh
        self._starter = starter

    def claim(self, seat: SeatState, function: Function, options: Sequence[Option]) -> None:
        mine = self._mesh.loads.tickets(seat.key, mine=True)
        waiting = set(self._mesh.loads.tickets(seat.key))
        for attempt in seat.attempts:
            if attempt.ticket and (
                attempt.ticket not in (waiting if attempt.instance else mine)
                or self._starter.is_in_vain(attempt, options, waiting=True, idle=False)
            ):
                attempt.cancel()
        waiters = [attempt for attempt in seat.attempts if attempt.ticket and attempt.waits]
        placed = {a.ticket for a in seat.attempts if a.ticket and not a.waits}
        for instance in self._world.of_seat[seat.key]:
            if instance.ticket and instance.alive_in(Phase.CLAIMED, Phase.SERVING):
                placed.add(instance.ticket)
        # A claim moves up the pool's line as the requests before it end, by beginning anew.
        if waiters and min(attempt.rank for attempt in waiters) > len(placed):
            for attempt in waiters:
                attempt.cancel()
        if any(attempt.leaves_line for attempt in seat.attempts):
            return
        provided = placed | {attempt.ticket for attempt in waiters if attempt.ticket}
        room = max(0, function.spec.scale.max - len(provided))
        due = [ticket for ticket in mine if ticket not in provided][:room]
        for rank, ticket in enumerate(due, start=len(provided)):
            own = with_terms(options, self._mesh.loads.terms_of(seat.key, ticket))
            if not self._starter.serve_the_waiting(seat, function, own, ticket, rank):
                break

    async def clear_the_used(self, seat: SeatState) -> None:
        mesh = self._mesh
        if not mesh.shares.owns(seat.key):
            return
        for instance in self._world.of_seat[seat.key]:
            if (
                instance.ticket
                and instance.alive_in(Phase.SERVING)
                and (mesh.informed or mesh.roster.hears(instance.ticket.rpartition("#")[0]))
                and not mesh.loads.running(instance)
                and instance.ticket not in mesh.loads.tickets(seat.key)
            ):
                await self._world.retire(instance)
