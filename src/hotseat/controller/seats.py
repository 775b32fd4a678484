"""Decides what each seat needs next."""

import asyncio
import math
from time import monotonic

from hotseat.controller.claiming import Attempt
from hotseat.controller.mesh import Mesh
from hotseat.controller.oneshots import Oneshots
from hotseat.controller.pools import Pools
from hotseat.controller.replacing import Replacer
from hotseat.controller.rollouts import Rollouts
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.starting import Starter
from hotseat.controller.stopping import Stopper
from hotseat.controller.world import World
from hotseat.decisions import versions
from hotseat.decisions.versions import Option
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.model.resources import Function
from hotseat.wire.gossip import Settle
from hotseat.wire.messages import SeatLoad

# While a claim waits for its pool, others may fill that pool.
_LOOK_AGAIN_SECONDS = 0.25
_WATCH_LAG_SECONDS = 2


class Seats:
    """The reconciler never waits long: slow work runs in a seat's own tasks."""

    def __init__(self, world: World, pools: Pools, rollouts: Rollouts, mesh: Mesh) -> None:
        self.book = book = SeatBook(world, mesh, self._reconcile)
        self._world = world
        self._pools = pools
        self._rollouts = rollouts
        self._mesh = mesh
        self._loads = mesh.loads
        self._starter = Starter(world, pools, rollouts, mesh, book)
        self._stopper = Stopper(world, mesh, book)
        self._replacer = Replacer(pools, mesh, book, self._starter, self._stopper)
        self._oneshots = Oneshots(world, mesh, self._starter)

    def start(self) -> None:
        self._world.instances.listen(self._instance_changed)
        self._rollouts.on_change.append(self._function_changed)
        self._mesh.loads.on_load.append(self._load_changed)
        self._mesh.shares.on_change.append(self._shares_changed)
        self._mesh.on_settle.append(self._catch_up)

    async def close(self) -> None:
        await self.book.close()

    async def delete(self, key: SeatKey) -> bool:
        """Retire a seat's instances and forget its failures. False if there is no such seat."""
        seat = self.book.get(key)
        if seat is not None:
            seat.failure, seat.backoffs, seat.used_at = None, {}, -math.inf
            seat.lost_instance = False
            await self._stopper.vacate(seat, "Deleted", "the seat was deleted")
            self.book.queue.add(key)
        return seat is not None

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if (instance := new or old) and instance.seat:
            # At once: whoever waits for the routers to forget an instance counts on it.
            seat = self.book.open(instance.seat)
            if new is None:
                seat.withdrawn.discard(instance.name)
            self.book.publish(seat)
            self.book.queue.add(instance.seat)

    def _function_changed(self, key: Key) -> None:
        for seat in self.book.of(key).values():
            self.book.publish(seat)
            self.book.queue.add(seat.key)

    def _load_changed(self, load: SeatLoad) -> None:
        seat = self.book.open(load.key) if load.queued else self.book.get(load.key)
        if seat is None:
            return
        idle_seconds = 0 if load.queued or load.running else load.idle_seconds
        if idle_seconds is not None:
            seat.requested_at = max(seat.requested_at or -math.inf, monotonic() - idle_seconds)
            seat.used_at = max(seat.used_at, seat.requested_at)
        if load.unreachable and self._mesh.shares.owns(seat.key):
            self.book.check(seat, self._stopper.probe(seat, load.unreachable))
        if load.queued or not self._world.serving(seat.key):
            self.book.queue.add(seat.key)

    def _shares_changed(self) -> None:
        for seat in self.book:
            self.book.queue.add(seat.key)

    async def _catch_up(self, request: Settle) -> None:
        def resume(seat: SeatState) -> None:
            seat.paused = False
            if self.book.get(seat.key) is seat:
                self.book.publish(seat)

        for key, name in request.withdrawn:
            if (seat := self.book.get(key)) and Key(
                key.function.namespace, name
            ) in self._world.instances:
                seat.withdrawn.add(name)
                self.book.publish(seat)
        if request.pause_seconds and request.seat and (seat := self.book.get(request.seat)):
            seat.paused = True
            self.book.publish(seat)
            asyncio.get_running_loop().call_later(request.pause_seconds, resume, seat)

    async def _reconcile(self, key: SeatKey) -> None:
        """A seat's owner keeps it in order. Any controller serves the requests it is asked to."""
        seat = self.book.get(key)
        if seat is None:
            return
        owner = self._mesh.shares.owns(key)
        self._replacer.leave_line(seat)
        await self._stopper.clear_own_claims(seat)
        if owner:
            await self._stopper.clear_the_dead(seat)
        else:
            await self._stopper.report_the_dead(seat)
        function = self._world.functions.get(key.function)
        if function is None:
            if self._function_is_gone(seat):
                await self._dismiss(seat, ErrorCode.UNKNOWN_FUNCTION, "the function was deleted")
        elif not function.spec.tenants.admits(key.tenant):
            why = "the tenant does not match tenants.pattern"
            await self._dismiss(seat, ErrorCode.BAD_TENANT, why)
        else:
            seat.orphaned_at = None
            self._forget_old_failures(seat)
            options = self._rollouts.options(function.key, seat.backoffs)
            for instance in self._world.serving(key):
                if function.spec.limit and not instance.gate:
                    await self._world.backend.open_gate(instance)
            self._oneshots.claim(seat, function, options)
            if not self._serve_requests(seat, function, options) and owner:
                await self._keep_in_order(seat, function, options)
            await self._oneshots.clear_the_used(seat)
        self._replacer.pass_turn(seat)
        self._explain_wait(seat, function)
        self._forget_if_empty(seat, function)

    def _forget_old_failures(self, seat: SeatState) -> None:
        if seat.backoffs:
            current = {version.revision for version in self._rollouts.versions(seat.key.function)}
            seat.backoffs = {r: backoff for r, backoff in seat.backoffs.items() if r in current}
            seat.failure = seat.failure if seat.backoffs else None

    def _function_is_gone(self, seat: SeatState) -> bool:
        """Among several controllers, word of a seat can come before word of its function."""
        if not self._mesh.shares.members:
            return True
        if seat.key.function.namespace in self._world.store.problems():
            self.book.queue.add_after(seat.key, _WATCH_LAG_SECONDS)
            return False
        seat.orphaned_at = seat.orphaned_at or monotonic()
        left = seat.orphaned_at + _WATCH_LAG_SECONDS - monotonic()
        if left > 0:
            self.book.queue.add_after(seat.key, left)
        return left <= 0

    async def _dismiss(self, seat: SeatState, code: ErrorCode, why: str) -> None:
        self.book.refuse(seat, code, why)
        if self._mesh.shares.owns(seat.key) or seat.attempts:
            await self._stopper.vacate(seat, "Deleted", why)

    def _serve_requests(self, seat: SeatState, function: Function, options: list[Option]) -> bool:
        """Returns whether a claim is under way or wanted, which comes before all else."""
        waiting = self._loads.asks_me(seat.key) and not self._world.serving(seat.key)
        idle_in = self.book.idle_in(seat, function)
        if 0 < idle_in < math.inf:
            self.book.queue.add_after(seat.key, idle_in)
        if seat.attempt is not None:
            unwanted = idle_in <= 0 or not self._mesh.shares.owns(seat.key)
            if self._starter.is_in_vain(seat.attempt, options, waiting=waiting, idle=unwanted):
                seat.attempt.cancel()
            elif seat.attempt.instance is None:
                self.book.queue.add_after(seat.key, _LOOK_AGAIN_SECONDS)
            return True
        if any(self._is_on_its_way(i) and not i.ticket for i in self._world.of_seat[seat.key]):
            return True
        if waiting:
            self._starter.serve_the_waiting(seat, function, options)
        return waiting

    def _is_on_its_way(self, instance: Instance) -> bool:
        by = instance.claim.by if instance.claim else None
        return instance.alive_in(Phase.CLAIMED) and by in self._mesh.shares.linked

    async def _keep_in_order(
        self, seat: SeatState, function: Function, options: list[Option]
    ) -> None:
        serving, spec = self._world.serving(seat.key), function.spec
        serving.sort(key=lambda i: (versions.staleness(i, options), self._loads.running(i) == 0))
        wanted = max(1, spec.scale.min)
        if spec.oneshot:
            for instance in serving:
                await self._stopper.retire(seat, instance, "Replaced", "the function is oneshot")
        elif self.book.idle_in(seat, function) <= 0:
            if serving:
                self.book.check(seat, self._stopper.reap(seat))
        elif len(serving) > wanted:
            for instance in serving[wanted:]:
                why = f"{serving[0].name} serves in its place"
                await self._stopper.retire(seat, instance, "Replaced", why)
        elif len(serving) < spec.scale.min and (serving or seat.lost_instance):
            due = self._starter.is_due(seat, options)
            if due and (option := versions.for_waiting(options, monotonic())):
                self._starter.begin(seat, Attempt(seat.key, option))
        elif serving and (better := versions.improvements(serving[-1], options)):
            self._replacer.replace(seat, serving[-1], better)

    def _explain_wait(self, seat: SeatState, function: Function | None) -> None:
        waiting_for, instances = "", self._world.of_seat[seat.key]
        held = sum(i.alive_in(Phase.CLAIMED, Phase.SERVING) for i in instances)
        if function and self._loads.queued(seat.key) and (function.spec.oneshot or not held):
            pool = Key(function.key.namespace, function.spec.pool)
            if held >= function.spec.scale.max:
                waiting_for = f"{held} oneshot requests of this tenant already run; raise scale.max"
            elif self._pools.full(pool):
                waiting_for = f'pool "{pool}" is at maxInstances; raise it, or try later'
            else:
                self.book.queue.add_after(seat.key, _LOOK_AGAIN_SECONDS)
        if waiting_for != seat.waiting_for:
            seat.waiting_for = waiting_for
            self.book.publish(seat)

    def _forget_if_empty(self, seat: SeatState, function: Function | None) -> None:
        if self._world.of_seat.count(seat.key) or seat.attempts or seat.checking:
            return
        if self._loads.queued(seat.key):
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
