"""What the controller remembers of each seat. All of it can be lost without harm."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from hotseat.controller.claiming import Attempt
from hotseat.controller.habits import Habits
from hotseat.controller.mesh import Mesh
from hotseat.controller.sleep.locks import SeatLocks
from hotseat.controller.sleep.workspace_state import WorkspaceState
from hotseat.controller.world import World
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.peaks import Peaks
from hotseat.model.errors import StartFailed
from hotseat.model.functions import Function, FunctionSpec
from hotseat.model.instances import Claim, Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.model.seat_terms import SeatTerms, on_terms
from hotseat.model.values import AUTO, now
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.messages import Endpoint, SeatView

RETRY_SECONDS = 1.0


@dataclass
class SeatState:
    """Times are monotonic. A seat that was adopted counts as used at that moment."""

    key: SeatKey
    used_at: float
    requested_at: float | None = None
    attempts: list[Attempt] = field(default_factory=list)
    checking: asyncio.Task[None] | None = None
    transferring: asyncio.Task[None] | None = None
    failure: StartFailed | None = None
    backoffs: dict[str, Backoff] = field(default_factory=dict)  # by the function's revision
    quiet_until: float = -math.inf  # starts nothing before this, unless a request waits
    lost_instance: bool = False
    paused: bool = False  # its requests are held, so that it can give up its instance
    withdrawn: set[str] = field(default_factory=set)  # draining, though the watch has not said so
    dead_seen_at: float | None = None
    orphaned_at: float | None = None  # when its function was first found missing
    waiting_for: str = ""
    waiting_error: ErrorCode = ErrorCode.NO_CAPACITY
    replaced: str | None = None  # an instance whose successor serves
    restarting: bool = False  # It hibernates only to start a newer version.
    wishes: Peaks | None = None  # for instances, by its load
    scaled_on: str = ""  # the inputs of its latest highest wish
    growing_to: int = 0  # as its last event said
    summonses: set[object] = field(default_factory=set)  # commands that wait as a request would
    refusal: tuple[ErrorCode, str] | None = None  # the last that those who waited were given
    terms: SeatTerms | None = None
    awake_until: float = -math.inf
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    workspace: WorkspaceState = field(default_factory=WorkspaceState)

    def forget_failures(self) -> None:
        self.failure, self.backoffs = None, {}


class Stock(NamedTuple):
    """A seat's instances. A claim that waits for its pool is on its way too."""

    serving: int
    on_their_way: int
    draining: int
    recalled: int  # of those that serve
    ticketed: int  # each for one oneshot request, and in none of the other counts


class SeatBook:
    """The seats, the queue that reconciles them, and the tasks that do their slow work."""

    def __init__(
        self, world: World, mesh: Mesh, reconcile: Callable[[SeatKey], Awaitable[None]]
    ) -> None:
        self.queue = world.work_queue("seat", reconcile)
        self.tasks = Tasks()
        self.habits = Habits(self._expect)
        self.locks = SeatLocks(self.queue.add)
        self._world = world
        self._mesh = mesh
        self._seats: dict[Key, dict[str, SeatState]] = {}

    async def close(self) -> None:
        self.habits.forget_all()
        await self.queue.close()
        await self.tasks.close()

    def __iter__(self) -> Iterator[SeatState]:
        return (seat for seats in self._seats.values() for seat in seats.values())

    def of(self, function: Key) -> Mapping[str, SeatState]:
        return self._seats.get(function, {})

    def get(self, key: SeatKey) -> SeatState | None:
        return self.of(key.function).get(key.tenant)

    def open(self, key: SeatKey) -> SeatState:
        seats = self._seats.setdefault(key.function, {})
        if key.tenant not in seats:
            seats[key.tenant] = SeatState(key, used_at=monotonic())
            self.queue.add(key)
        return seats[key.tenant]

    def _expect(self, key: SeatKey) -> None:
        self.open(key)
        self.queue.add(key)

    def forget(self, key: SeatKey) -> None:
        self.habits.set_alarm(key)
        self.queue.cancel_timer(key)
        del self._seats[key.function][key.tenant]
        if not self._seats[key.function]:
            del self._seats[key.function]

    def idle_in(self, seat: SeatState, function: Function) -> float:
        """Seconds until the seat has been idle for long enough, and is not kept awake."""
        if self._world.roll.keeps_awake(seat.key):
            # One that has lost its instance is rebuilt by its group, which keeps the pauses.
            in_use = seat.summonses or seat.restarting or self._mesh.loads.busy(seat.key)
            seat.used_at = monotonic()
            return math.inf if in_use or self._world.serving(seat.key) else 0
        kept = seat.awake_until - monotonic()
        if (tenure := self._world.tenures.get(seat.key)) and tenure.awake_until:
            kept = (tenure.awake_until - now()).total_seconds()
        return max(kept, self._unused_in(seat, function))

    def function_of(self, seat: SeatState) -> Function | None:
        """On the seat's terms. Until a router tells them, they are those of its newest claim."""
        if seat.terms is None:
            held = self._world.of_seat[seat.key]
            living = (i for i in held if i.alive_in(Phase.CLAIMED, Phase.SERVING))
            newest = max(living, key=lambda instance: instance.since, default=None)
            seat.terms = newest.claim.terms if newest and newest.claim else None
        function = self._world.functions.get(seat.key.function)
        return on_terms(function, seat.terms) if function else None

    def is_wanted(self, seat: SeatState) -> bool:
        """Whether anything waits on this controller for any instance of the seat."""
        return self._mesh.loads.asks_me(seat.key) or bool(seat.summonses)

    async def next_change(self, seat: SeatState) -> None:
        seat.changed.clear()
        await seat.changed.wait()

    async def until(self, seat: SeatState, condition: Callable[[], bool]) -> None:
        """It is checked after each reconcile of the seat."""
        while not condition():
            await self.next_change(seat)

    def _unused_in(self, seat: SeatState, function: Function) -> float:
        if self._mesh.loads.busy(seat.key) or seat.summonses:
            seat.used_at = monotonic()
        elif seat.used_at == -math.inf:
            return 0
        elif function.spec.idle_timeout == AUTO:
            return self.habits.idle_in(seat.key, seat.used_at)
        return seat.used_at + function.spec.idle_timeout.seconds - monotonic()

    def note_use(self, key: SeatKey, idle_seconds: float) -> None:
        """Someone says that a request of this seat was open so long ago."""
        at, function = monotonic() - idle_seconds, self._world.functions.get(key.function)
        if seat := self.get(key):
            seat.requested_at = max(seat.requested_at or -math.inf, at)
            seat.used_at = max(seat.used_at, at)
        if function and function.spec.idle_timeout == AUTO:
            busy = self._mesh.loads.busy(key)
            self.habits.used(key, monotonic() if busy else at, busy=busy)
            if seat:
                self.queue.add(key)
            else:
                self.habits.set_alarm(key)

    def recall_of(self, instance: Instance) -> str | None:
        """Why its pool wants it back, if it does."""
        notices = self._mesh.recalls.at(instance.pool).values()
        return next((whys[instance.name] for whys in notices if instance.name in whys), None)

    def stock(self, seat: SeatState) -> Stock:
        attempts = [attempt for attempt in seat.attempts if not attempt.ticket]
        alive = [i for i in self._world.of_seat[seat.key] if not i.ended]
        shared = [i for i in alive if not i.ticket]
        serving = [i for i in shared if i.phase is Phase.SERVING]
        arrived = {instance.key for instance in serving}
        by_others = sum(
            i.phase is Phase.CLAIMED
            and i.claim is not None
            and i.claim.by in self._mesh.shares.linked
            for i in shared
        )
        return Stock(
            serving=len(serving),
            on_their_way=by_others + sum(attempt.candidate not in arrived for attempt in attempts),
            draining=sum(i.phase is Phase.DRAINING for i in shared),
            recalled=sum(self.recall_of(i) is not None for i in serving),
            ticketed=sum(i.phase is not Phase.DRAINING for i in alive if i.ticket),
        )

    def has_room(self, seat: SeatState, function: Function) -> bool:
        """Whether a seat that nothing serves has room for an instance."""
        stock = self.stock(seat)
        if not function.spec.stateful:
            return not stock.on_their_way and stock.draining < function.spec.scale.max
        if seat.attempts or seat.transferring or self._world.of_seat.count(seat.key):
            return False
        if self._world.roll.bar(seat.key):
            return False
        return seat.workspace.stranded or seat.key not in self._world.tenures

    def untold(self, seat: SeatState) -> str:
        """Its instance, if that was recovered and no caller has been answered so."""
        tenure = self._world.tenures.get(seat.key)
        return (
            tenure.instance
            if tenure and tenure.untold and tenure.instance != seat.workspace.told
            else ""
        )

    def publish(self, seat: SeatState) -> None:
        function = self._world.functions.get(seat.key.function)
        spec = function.spec if function and function.spec.limit else None
        endpoints = tuple(
            _endpoint(i, i.claim, spec)
            for i in self._world.of_seat[seat.key]
            if i.claim and i.alive_in(Phase.SERVING)
            if not seat.paused and i.name not in seat.withdrawn and (i.gate or not spec)
            if self.recall_of(i) is None and not self._world.hold_on(seat.key)
        )
        view = SeatView(
            key=seat.key,
            endpoints=endpoints,
            waiting_for=seat.waiting_for,
            error=seat.waiting_error if seat.waiting_for else ErrorCode.NO_CAPACITY,
            untold=self.untold(seat) if endpoints else "",
        )
        self._mesh.routers.publish_seat(view)

    def refuse(self, seat: SeatState, code: ErrorCode, detail: str) -> None:
        seat.refusal = code, detail
        seat.changed.set()
        if self._mesh.loads.queued(seat.key):
            self._mesh.refuse(seat.key, code, detail)

    def refuse_for_store(self, seat: SeatState, problem: str) -> None:
        """The cause is for the operator: it names the store."""
        seat.failure = StartFailed("its snapshot cannot be read", problem)
        detail = (
            f'the state of this tenant of "{seat.key.function}" cannot be read now, and is '
            'left as it is; try again, or see "hotseat describe seat"'
        )
        self.refuse(seat, ErrorCode.SNAPSHOT_UNAVAILABLE, detail)

    def transfer(self, seat: SeatState, work: Coroutine[Any, Any, None]) -> None:
        """As `check`, for what waits on the snapshot store and must not delay the checks."""
        if seat.transferring is not None:
            work.close()
        else:
            seat.transferring = self._run(seat, work, "transferring")

    def check(self, seat: SeatState, check: Coroutine[Any, Any, None]) -> None:
        """Run something that waits on routers or instances, one at a time, then reconcile again."""
        if seat.checking is not None:
            check.close()
        else:
            seat.checking = self._run(seat, check, "checking")

    def _run(
        self, seat: SeatState, work: Coroutine[Any, Any, None], slot: str
    ) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            setattr(seat, slot, None)
            if not task.cancelled() and task.exception():
                self.queue.add_after(seat.key, RETRY_SECONDS)
            else:
                self.queue.add(seat.key)

        task = self.tasks.start(work)
        task.add_done_callback(finished)
        return task


def _endpoint(instance: Instance, claim: Claim, limited: FunctionSpec | None) -> Endpoint:
    gate = instance.gate if limited or instance.gated else None
    return Endpoint(
        name=instance.name,
        host=instance.host,
        port=gate or instance.port,
        secret=claim.secret if gate else None,
        start=claim.start,
        proof=(instance.agent_port, claim.proof) if instance.agent_port and not gate else None,
        ticket=claim.ticket,
        limit=limited.limit if limited else 0,
        patience_seconds=limited.drain_timeout.seconds if limited else 0,
        runtime=instance.runtime,
        trace=claim.trace,
    )
