"""The work of a seat's owner: keeping its number of instances in step with its load."""

import math
from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

from hotseat.controller.claiming import Attempt
from hotseat.controller.mesh import Mesh
from hotseat.controller.metering import Metering
from hotseat.controller.pools import Pools
from hotseat.controller.seat_book import RETRY_SECONDS, SeatBook, SeatState
from hotseat.controller.starting import Starter
from hotseat.controller.world import World
from hotseat.decisions import scaling, versions
from hotseat.decisions.peaks import Peaks
from hotseat.decisions.scaling import Load
from hotseat.decisions.sharing import IDLE_SECONDS_FOR_GROWTH, SPARE
from hotseat.decisions.versions import Option
from hotseat.model.functions import Function
from hotseat.model.instances import Instance
from hotseat.wire.gossip import Settle

# Routers report a peak at once and its end a second later, so a need lasts at least so long.
_NEED_SECONDS = 1.5
_RESTING_SECONDS = IDLE_SECONDS_FOR_GROWTH / 2


class Size(NamedTuple):
    """A seat claims up to what it `needs` now, and gives up only what it no longer `keeps`.

    One that is `resting` takes no place from any seat, since that seat might be itself.
    """

    needs: int
    keeps: int
    inputs: str = ""
    resting: bool = False


class Scaler:
    def __init__(
        self,
        world: World,
        pools: Pools,
        mesh: Mesh,
        book: SeatBook,
        starter: Starter,
    ) -> None:
        self._world = world
        self._pools = pools
        self._mesh = mesh
        self._book = book
        self._starter = starter
        self._metering = Metering(world, book.tasks, book.queue.add)

    def size(self, seat: SeatState, function: Function) -> Size:
        """Weigh the seat's load as it is now, and look again when that may lower its size."""
        spec, loads, now = function.spec, self._mesh.loads, monotonic()
        serving = self._world.serving(seat.key)
        if not spec.scales or not (serving or loads.queued(seat.key)):
            seat.wishes = None
            return Size(0, max(1, spec.scale.min))
        if serving and (spec.scale.target_cpu or spec.scale.target_memory):
            self._metering.keep_reading(seat.key)
        usage = [self._metering.usage(instance) for instance in serving]
        wish = scaling.wish(spec, Load(loads.in_flight(seat.key), loads.queued(seat.key), usage))
        if seat.wishes is None:
            # What it holds was wished for by someone, until just now for all that is known here.
            seat.wishes = Peaks(len(serving))
        seat.wishes.note(wish.instances, now)
        window = scaling.window_seconds(spec)
        needs, need_lapses_in = seat.wishes.highest(now, min(window, _NEED_SECONDS))
        keeps, lapses_in = seat.wishes.highest(now, window)
        if (soonest := min(need_lapses_in, lapses_in)) < math.inf:
            self._book.queue.add_after(seat.key, soonest)
        if wish.instances == needs:
            seat.scaled_on = wish.inputs
        most = spec.scale.max
        resting = not loads.busy(seat.key) and now - seat.used_at >= _RESTING_SECONDS
        return Size(min(needs, most), max(min(keeps, most), spec.scale.min), wish.inputs, resting)

    def grow(
        self, seat: SeatState, function: Function, options: Sequence[Option], size: Size
    ) -> None:
        scale, stock = function.spec.scale, self._book.stock(seat)
        wanted, have = max(size.needs, scale.min), stock.serving + stock.on_their_way
        seat.growing_to = min(seat.growing_to, size.keeps)
        if function.spec.stateful or wanted <= have or not (have or seat.lost_instance):
            return
        if any(attempt.leaves_line for attempt in seat.attempts):
            return
        option = self._starter.is_due(seat, options) and versions.for_waiting(options, monotonic())
        if not option:
            return
        due = scaling.claims_due(
            wanted,
            serving=stock.serving,
            on_their_way=stock.on_their_way,
            room=scale.max - have - stock.draining,
            proven=option.version.started and not seat.backoffs,
        )
        attempts = [Attempt(seat.key, option, rank=r) for r in range(have, have + due)]
        for attempt in attempts:
            if attempt.rank >= size.needs or size.resting:
                attempt.rank = SPARE
                if self._pools.full(attempt.pool):
                    self._book.queue.add_after(seat.key, RETRY_SECONDS)
                    return
            if wanted > max(seat.growing_to, 1):
                why = seat.scaled_on if size.needs > scale.min else f"scale.min is {scale.min}"
                message = f"scaling from {stock.serving} to {wanted} instances: {why}"
                self._world.record(seat.key, "ScaledUp", message)
                seat.growing_to = wanted
            self._starter.begin(seat, attempt)

    async def shrink(self, seat: SeatState, options: Sequence[Option]) -> None:
        # Reports are up to a second old, and missing information is not idleness.
        await self._mesh.settle(Settle(seat=seat.key))
        function = self._book.function_of(seat)
        if function is None or not self._mesh.shares.owns(seat.key):
            return
        size, serving = self.size(seat, function), self.best_first(seat, options)
        if len(serving) <= size.keeps:
            return
        why = f"it is meant to have {size.keeps}"
        if size.inputs:
            window = scaling.window_seconds(function.spec)
            why = f"it needed no more for {window:g} s; now {size.inputs}"
        message = f"scaling from {len(serving)} to {size.keeps} instances: {why}"
        self._world.record(seat.key, "ScaledDown", message)
        for instance in reversed(serving[size.keeps :]):
            await self._world.retire(instance)

    def best_first(self, seat: SeatState, options: Sequence[Option]) -> list[Instance]:
        """The outdated come last, and among equals the idle."""
        return sorted(
            self._world.serving(seat.key),
            key=lambda i: (versions.staleness(i, options), -self._mesh.loads.running(i)),
        )
