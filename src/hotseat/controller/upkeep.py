"""The work of a seat's owner: which of its instances should go, and whether it needs more."""

from dataclasses import dataclass

from hotseat.controller.mesh import Mesh
from hotseat.controller.pools import Pools
from hotseat.controller.replacing import Replacer
from hotseat.controller.scaling import Scaler, Size
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.sleep.saving import Saver
from hotseat.controller.starting import Starter
from hotseat.controller.stopping import Stopper
from hotseat.controller.world import World
from hotseat.decisions import versions
from hotseat.decisions.sharing import SPARE
from hotseat.decisions.versions import Option
from hotseat.model.functions import Function
from hotseat.model.instances import Instance


@dataclass(frozen=True)
class Upkeep:
    _world: World
    _pools: Pools
    _mesh: Mesh
    _book: SeatBook
    _starter: Starter
    _stopper: Stopper
    _scaler: Scaler
    _replacer: Replacer
    _saver: Saver

    async def keep_in_order(
        self, seat: SeatState, function: Function, options: list[Option], size: Size
    ) -> None:
        serving = self._scaler.best_first(seat, options)
        if await self._see_to_each(seat, function, serving) or self._wind_down(seat, function):
            return
        if (
            self._book.habits.take_expectation(seat.key)
            and not serving
            and self._book.has_room(seat, function)
        ):
            self._claim_ahead(seat, function, options)
        self._scaler.grow(seat, function, options, size)
        # A claim for more load may wait for its pool for good, so only the others come first.
        growth = sum(attempt.waits and attempt.rank < SPARE for attempt in seat.attempts)
        if max(self._book.stock(seat).on_their_way, len(seat.attempts)) > growth:
            return
        if len(serving) > size.keeps:
            self._book.check(seat, self._scaler.shrink(seat, options))
        elif serving and (better := versions.improvements(serving[-1], options)):
            self._replacer.replace(seat, function, serving[-1], better)
        if serving and serving[0].epoch:
            self._saver.save_when_due(seat, serving[0])

    async def _see_to_each(
        self, seat: SeatState, function: Function, serving: list[Instance]
    ) -> bool:
        """Returns whether one of them has to go, which comes before all else."""
        spec, replaced, seat.replaced = function.spec, seat.replaced, None
        for instance in serving:
            if spec.oneshot or spec.stateful != bool(instance.epoch):
                why = "the function is oneshot" if spec.oneshot else f"it has state: {spec.state}"
                await self._world.dismiss(instance, "Replaced", why)
                return True
            if instance.name == replaced and len(serving) > 1:
                why = f"{serving[0].name} serves in its place"
                await self._world.dismiss(instance, "Replaced", why)
                return True
            if spec.limit and not instance.gate:
                await self._stopper.gate_or_lose(seat, instance)
        return spec.oneshot

    def _wind_down(self, seat: SeatState, function: Function) -> bool:
        """Returns whether the seat is idle, or its pool has recalled an instance."""
        serving, idle = self._world.serving(seat.key), self._book.idle_in(seat, function) <= 0
        recalled = [instance for instance in serving if self._book.recall_of(instance)]
        if not serving or not (idle or recalled):
            return idle
        if serving[0].epoch and not self._saver.may_begin(seat):
            return True
        if idle and not seat.attempts:
            self._book.check(seat, self._stopper.reap(seat))
        elif not all(map(self._mesh.loads.running, recalled)):
            self._book.check(seat, self._stopper.give_back(seat))
        return True

    def _claim_ahead(self, seat: SeatState, function: Function, options: list[Option]) -> None:
        if not self._pools.full(function.pool) and (
            self._starter.serve_the_waiting(seat, function, options, rank=SPARE)
        ):
            message = "claiming ahead: by the gaps between its requests, the next is due"
            self._world.record(seat.key, "Expected", message)
