"""Decides what each seat needs next."""

import math
from time import monotonic

from hotseat.controller.claiming import Attempt
from hotseat.controller.pools import Pools
from hotseat.controller.replacing import Replacer
from hotseat.controller.rollouts import Rollouts
from hotseat.controller.routers import Routers
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.starting import Starter
from hotseat.controller.stopping import Stopper
from hotseat.controller.world import World
from hotseat.decisions import versions
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.model.resources import Function
from hotseat.wire.messages import SeatLoad

# While a claim waits for its pool, others may fill that pool.
_LOOK_AGAIN_SECONDS = 0.25


class Seats:
    """The reconciler never waits long: slow work runs in a seat's own tasks."""

    def __init__(self, world: World, pools: Pools, rollouts: Rollouts, routers: Routers) -> None:
        self.book = book = SeatBook(world, routers, self._reconcile)
        self._world = world
        self._pools = pools
        self._rollouts = rollouts
        self._routers = routers
        self._loads = routers.loads
        self._starter = Starter(world, pools, rollouts, routers, book)
        self._stopper = Stopper(world, routers, book)
        self._replacer = Replacer(pools, routers, book, self._starter, self._stopper)

    def start(self) -> None:
        self._world.instances.listen(self._instance_changed)
        self._rollouts.on_change.append(self._function_changed)
        self._routers.on_load.append(self._load_changed)

    async def close(self) -> None:
        await self.book.close()

    async def delete(self, key: SeatKey) -> bool:
        """Retire a seat's instances and forget its failures. False if there is no such seat."""
        seat = self.book.get(key)
        if seat is not None:
            seat.failure, seat.backoffs, seat.used_at = None, {}, -math.inf
            await self._stopper.vacate(seat, "Deleted", "the seat was deleted")
            self.book.queue.add(key)
        return seat is not None

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if (instance := new or old) and instance.seat:
            # At once: whoever waits for the routers to forget an instance counts on it.
            self.book.publish(self.book.open(instance.seat))
            self.book.queue.add(instance.seat)

    def _function_changed(self, key: Key) -> None:
        for seat in self.book.of(key).values():
            self.book.queue.add(seat.key)

    def _load_changed(self, load: SeatLoad) -> None:
        seat = self.book.open(load.key) if load.queued else self.book.get(load.key)
        if seat is None:
            return
        idle_seconds = 0 if load.queued or load.running else load.idle_seconds
        if idle_seconds is not None:
            seat.requested_at = max(seat.requested_at or -math.inf, monotonic() - idle_seconds)
            seat.used_at = max(seat.used_at, seat.requested_at)
        if load.unreachable:
            self.book.check(seat, self._stopper.probe(seat, load.unreachable))
        if load.queued or not self._world.serving(seat.key):
            self.book.queue.add(seat.key)

    async def _reconcile(self, key: SeatKey) -> None:
        seat = self.book.get(key)
        if seat is None:
            return
        self._replacer.leave_line(seat)
        await self._stopper.clear_the_dead(seat)
        function = self._world.functions.get(key.function)
        if function is None:
            await self._stopper.vacate(seat, "Deleted", "its function was deleted")
            self.book.refuse(seat, ErrorCode.UNKNOWN_FUNCTION, f'"{key.function}" was deleted')
        elif not function.spec.tenants.admits(key.tenant):
            why = "the tenant does not match tenants.pattern"
            await self._stopper.vacate(seat, "Deleted", why)
            self.book.refuse(seat, ErrorCode.BAD_TENANT, why)
        else:
            await self._steer(seat, function)
        self._replacer.pass_turn(seat)
        self._explain_wait(seat)
        self._forget_if_empty(seat, function)

    async def _steer(self, seat: SeatState, function: Function) -> None:
        options = self._rollouts.options(function.key, seat.backoffs)
        serving = self._world.serving(seat.key)
        serving.sort(key=lambda i: (versions.staleness(i, options), self._loads.running(i) == 0))
        wanted = max(1, function.spec.scale.min)
        waiting = self._loads.queued(seat.key) > 0 and not serving
        idle_in = self.book.idle_in(seat, function)
        if 0 < idle_in < math.inf:
            self.book.queue.add_after(seat.key, idle_in)

        if seat.attempt is not None:
            if self._starter.is_in_vain(seat.attempt, options, waiting=waiting, idle=idle_in <= 0):
                seat.attempt.cancel()
        elif waiting:
            self._starter.serve_the_waiting(seat, function, options)
        elif idle_in <= 0:
            if serving:
                self.book.check(seat, self._stopper.reap(seat))
        elif len(serving) > wanted:
            for instance in serving[wanted:]:
                why = f"{serving[0].name} serves in its place"
                await self._stopper.retire(seat, instance, "Replaced", why)
        elif len(serving) < function.spec.scale.min and (serving or seat.requested_at):
            due = self._starter.is_due(seat, options)
            if due and (option := versions.for_waiting(options, monotonic())):
                self._starter.begin(seat, Attempt(seat.key, option))
        elif serving and (better := versions.improvements(serving[-1], options)):
            self._replacer.replace(seat, serving[-1], better)

    def _explain_wait(self, seat: SeatState) -> None:
        attempt, waiting_for = seat.attempt, ""
        if attempt and not attempt.instance:
            if self._pools.full(attempt.pool):
                waiting_for = f'pool "{attempt.pool}" is at maxInstances; raise it, or try later'
            else:
                self.book.queue.add_after(seat.key, _LOOK_AGAIN_SECONDS)
        if waiting_for != seat.waiting_for:
            seat.waiting_for = waiting_for
            self.book.publish(seat)

    def _forget_if_empty(self, seat: SeatState, function: Function | None) -> None:
        if self._world.of_seat.count(seat.key) or seat.attempt or seat.checking:
            return
        needed_until = -math.inf
        if function is not None:
            needed_until = max((b.forgotten_at for b in seat.backoffs.values()), default=-math.inf)
            if function.spec.scale.min:
                needed_until = max(needed_until, seat.quiet_until)
        if needed_until > monotonic():
            self.book.queue.add_after(seat.key, needed_until - monotonic())
        else:
            self.book.forget(seat.key)
