"""Decides what each seat needs next."""

import asyncio
import math
from time import monotonic

from hotseat.controller import waits
from hotseat.controller.mesh import Mesh
from hotseat.controller.oneshots import Oneshots
from hotseat.controller.pools import Pools
from hotseat.controller.replacing import Replacer
from hotseat.controller.rollouts import Rollouts
from hotseat.controller.scaling import Scaler, Size
from hotseat.controller.seat_book import SeatBook, SeatState
from hotseat.controller.sleep.commands import Commands
from hotseat.controller.sleep.concluding import Concluder
from hotseat.controller.sleep.saving import Saver
from hotseat.controller.starting import Starter
from hotseat.controller.stopping import Stopper
from hotseat.controller.upkeep import Upkeep
from hotseat.controller.world import World, how_to_lift
from hotseat.decisions import versions
from hotseat.decisions.sharing import SPARE
from hotseat.decisions.versions import Option
from hotseat.model.functions import Function
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.model.tenures import Tenure
from hotseat.model.values import AUTO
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
        saver = Saver(world, mesh, book)
        self._stopper = Stopper(world, mesh, book, saver)
        self.concluder = Concluder(world, mesh, book)
        self.commands = Commands(world, mesh, book, self._stopper, saver, self.concluder)
        self._replacer = Replacer(world, pools, mesh, book, self._starter, saver)
        self._scaler = Scaler(world, pools, mesh, book, self._starter)
        self._upkeep = Upkeep(
            world,
            pools,
            mesh,
            book,
            self._starter,
            self._stopper,
            self._scaler,
            self._replacer,
            saver,
        )
        self._recalled: dict[Key, set[str]] = {}
        self._oneshots = Oneshots(world, mesh, self._starter)

    def start(self) -> None:
        self._world.instances.listen(self._instance_changed)
        self._rollouts.on_change.append(self._function_changed)
        self._mesh.loads.on_load.append(self._load_changed)
        self._mesh.shares.on_change.append(self._shares_changed)
        self._mesh.recalls.on_change.append(self._recalls_changed)
        self._world.functions.listen(self._forget_habits)
        self._world.tenures.listen(self._tenure_changed)
        self._world.hibernations.listen(self._hibernation_changed)
        self._world.roll.on_change.append(self._standing_changed)
        self._mesh.on_settle.append(self._catch_up)

    async def close(self) -> None:
        await self.book.close()

    def _tenure_changed(self, old: Tenure | None, new: Tenure | None) -> None:
        if tenure := new or old:
            self.book.queue.add((seat := self.book.open(tenure.seat)).key)
            if (old and old.untold) or (new and new.untold):
                self.book.publish(seat)

    def _hibernation_changed(self, old: Hibernation | None, new: Hibernation | None) -> None:
        if hibernation := new or old:
            self._standing_changed(hibernation.seat)

    def _standing_changed(self, key: SeatKey) -> None:
        if seat := self.book.get(key):
            self.book.publish(seat)
            self.book.queue.add(seat.key)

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

    def _forget_habits(self, old: Function | None, new: Function | None) -> None:
        if old and old.spec.idle_timeout == AUTO and not (new and new.spec.idle_timeout == AUTO):
            self.book.habits.forget_all(old.key)

    def _load_changed(self, load: SeatLoad, is_news: bool) -> None:
        seat = self.book.open(load.key) if load.queued else self.book.get(load.key)
        idle_seconds = 0 if load.queued or load.running else load.idle_seconds
        if idle_seconds is not None:
            self.book.note_use(load.key, idle_seconds)
        if seat is None:
            return
        if load.told and load.told == self.book.untold(seat):
            seat.workspace.told = load.told
            self._standing_changed(seat.key)
        if load.terms and load.terms != seat.terms:
            # What failed on other terms may well start on these.
            seat.terms = load.terms
            seat.forget_failures()
            self.book.queue.add(seat.key)
        if self._mesh.shares.owns(seat.key):
            if load.unreachable:
                self.book.check(seat, self._stopper.probe(seat, load.unreachable))
            if load.stuck:
                self.book.check(seat, self._stopper.unstick(seat, load.stuck))
        if load.queued and not is_news:
            return  # A full pool asks for all loads often, and one that waits has its timer.
        serving = self._world.serving(seat.key)
        if load.queued or seat.wishes or not serving or any(map(self.book.recall_of, serving)):
            self.book.queue.add(seat.key)

    def _recalls_changed(self, pool: Key, author: str) -> None:
        names = {name for whys in self._mesh.recalls.at(pool).values() for name in whys}
        before = self._recalled.pop(pool, set())
        if names:
            self._recalled[pool] = names
        for name in names ^ before:
            if instance := self._world.instances.get(Key(pool.namespace, name)):
                self._instance_changed(instance, instance)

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
            await self.concluder.tend(seat)
        else:
            await self._stopper.report_the_dead(seat)
        function = self.book.function_of(seat)
        if function is None:
            if self._function_is_gone(seat):
                await self._dismiss(seat, ErrorCode.UNKNOWN_FUNCTION, "the function was deleted")
        elif not function.spec.tenants.admits(key.tenant):
            why = "the tenant does not match tenants.pattern"
            await self._dismiss(seat, ErrorCode.BAD_TENANT, why)
        elif hold := self._world.hold_on(key):
            await self._keep_held(seat, hold, owner=owner)
        else:
            seat.orphaned_at = None
            self._forget_old_failures(seat)
            options = self._rollouts.options(function.key, seat.backoffs)
            if seat.terms:
                options = versions.with_terms(options, seat.terms)
            self._oneshots.claim(seat, function, options)
            size = self._scaler.size(seat, function) if owner else None
            self._serve_requests(seat, function, options, size)
            if size is None:
                seat.wishes = None
            else:
                await self._upkeep.keep_in_order(seat, function, options, size)
            await self._oneshots.clear_the_used(seat)
        self._replacer.pass_turn(seat)
        self._explain_wait(seat, function)
        seat.changed.set()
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

    async def _keep_held(self, seat: SeatState, hold: Hibernation | Group, *, owner: bool) -> None:
        """It is the holder's reconciler that saves and stops an instance with state."""
        seat.restarting = False
        detail = f"{hold.title} holds this seat; {how_to_lift(hold)}"
        self.book.refuse(seat, ErrorCode.HELD, detail)
        for attempt in seat.attempts:
            if attempt.waits:
                attempt.cancel()
        for instance in self._world.serving(seat.key) if owner else ():
            if not instance.epoch:
                await self._world.dismiss(instance, "Held", f"{hold.title} holds the seat")

    def _serve_requests(
        self, seat: SeatState, function: Function, options: list[Option], size: Size | None
    ) -> None:
        """Claim a seat's first instance, and give up the claims that have lost their point."""
        stock, idle_in = self.book.stock(seat), self.book.idle_in(seat, function)
        if 0 < idle_in < math.inf:
            self.book.queue.add_after(seat.key, idle_in)
        waiting = (self.book.is_wanted(seat) or seat.restarting) and not stock.serving
        resting = size is not None and size.resting
        needs = max(size.needs if size and not resting else 0, waiting)
        attempts = [attempt for attempt in seat.attempts if not attempt.ticket]
        attempts.sort(key=lambda attempt: (attempt.waits, attempt.rank))
        place = stock.serving + stock.on_their_way - sum(attempt.waits for attempt in attempts)
        for attempt in attempts:
            needed = attempt.waits and place < needs
            past_its_size = attempt.rank < SPARE and size is not None and place >= size.keeps
            unwanted = idle_in <= 0 or size is None or past_its_size
            # One whose place in the pool's line has changed begins anew.
            moved_up = needed and attempt.rank > place
            moved_down = resting and attempt.waits and 0 < attempt.rank < SPARE
            if (moved_up or moved_down) or self._starter.is_in_vain(
                attempt, options, waiting=needed or not attempt.waits, idle=unwanted
            ):
                attempt.cancel()
            if attempt.waits:
                place += 1
                self.book.queue.add_after(seat.key, _LOOK_AGAIN_SECONDS)
        # A failed pod may take longer to go than the pause lasts, and nobody would ever be told.
        doomed = seat.failure and not (seat.attempts or versions.for_waiting(options, monotonic()))
        if waiting and (doomed or self.book.has_room(seat, function)):
            seat.restarting &= self._starter.serve_the_waiting(seat, function, options)

    def _explain_wait(self, seat: SeatState, function: Function | None) -> None:
        waiting_for, error = "", ErrorCode.SNAPSHOT_UNAVAILABLE
        if function and (self._loads.queued(seat.key) or seat.summonses):
            waiting_for = waits.for_its_state(seat, self._world, self._loads)
            if not waiting_for:
                waiting_for = waits.for_its_group(seat, function, self._world) or waits.obstacle(
                    seat, function, self.book, self._pools
                )
                error = ErrorCode.NO_CAPACITY
            self.book.queue.add_after(seat.key, _LOOK_AGAIN_SECONDS)
        if waiting_for != seat.waiting_for:
            seat.waiting_for, seat.waiting_error = waiting_for, error
            self.book.publish(seat)

    def _forget_if_empty(self, seat: SeatState, function: Function | None) -> None:
        if self._world.of_seat.count(seat.key) or seat.attempts or seat.checking:
            return
        if self._loads.queued(seat.key) or seat.summonses or seat.transferring:
            return
        if seat.key in self._world.tenures or seat.key in self.book.locks:
            return
        needed_until = -math.inf
        if function is not None:
            needed_until = max((b.forgotten_at for b in seat.backoffs.values()), default=-math.inf)
            if seat.failure:
                needed_until = max(needed_until, seat.workspace.wake_backoff.forgotten_at)
            if function.spec.scale.min:
                needed_until = max(needed_until, seat.quiet_until)
        if needed_until > monotonic():
            self.book.queue.add_after(seat.key, needed_until - monotonic())
        else:
            self.book.forget(seat.key)
