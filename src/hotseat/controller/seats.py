"""Gives each seat the instances it should have: claims, replaces, reaps."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import Coroutine, Iterator, Sequence
from time import monotonic
from typing import Any

from hotseat.controller.claiming import Attempt, Claimer
from hotseat.controller.pools import PoolFailed, Pools
from hotseat.controller.rollouts import Rollouts
from hotseat.controller.routers import Routers
from hotseat.controller.seat_state import SeatState
from hotseat.controller.world import World
from hotseat.decisions import versions
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.versions import Option
from hotseat.model.errors import StartFailed
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode
from hotseat.model.resources import Function
from hotseat.reconcile.queue import WorkQueue
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.assigning import is_ready
from hotseat.wire.messages import Endpoint, SeatLoad, SeatView

MAX_REPLACEMENTS = 8  # under way for one function; one, until the version has started once

_RETRY_SECONDS = 1.0
_PAUSE_SECONDS = 1.0
_PAUSE_AGAIN_SECONDS = 10.0


class Seats:
    """The reconciler decides and never waits long: slow work runs in a seat's own tasks."""

    def __init__(self, world: World, pools: Pools, rollouts: Rollouts, routers: Routers) -> None:
        self._world = world
        self._pools = pools
        self._rollouts = rollouts
        self._routers = routers
        self._loads = routers.loads
        self._claimer = Claimer(world, pools)
        self._seats: dict[Key, dict[str, SeatState]] = {}
        self._replacing: defaultdict[Key, set[SeatKey]] = defaultdict(set)
        self._next_to_replace: defaultdict[Key, dict[SeatKey, None]] = defaultdict(dict)
        self._queue = WorkQueue("seat", self._reconcile)
        self._tasks = Tasks()

    def start(self) -> None:
        self._world.instances.listen(self._instance_changed)
        self._rollouts.on_change.append(self._function_changed)
        self._routers.on_load.append(self._load_changed)

    async def close(self) -> None:
        await self._queue.close()
        await self._tasks.close()

    def __iter__(self) -> Iterator[SeatState]:
        return (seat for seats in self._seats.values() for seat in seats.values())

    async def delete(self, key: SeatKey) -> bool:
        """Retire a seat's instances and forget its failures. False if there is no such seat."""
        seat = self._seats.get(key.function, {}).get(key.tenant)
        if seat is not None:
            seat.failure, seat.backoffs, seat.used_at = None, {}, -math.inf
            await self._vacate(seat, "Deleted", "the seat was deleted")
            self._queue.add(key)
        return seat is not None

    # What wakes the reconciler.

    def _state(self, key: SeatKey) -> SeatState:
        seats = self._seats.setdefault(key.function, {})
        if key.tenant not in seats:
            seats[key.tenant] = SeatState(key, used_at=monotonic())
            self._queue.add(key)
        return seats[key.tenant]

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if (instance := new or old) and instance.seat:
            # At once: whoever waits for the routers to forget an instance counts on it.
            self._publish(self._state(instance.seat))
            self._queue.add(instance.seat)

    def _function_changed(self, key: Key) -> None:
        for seat in self._seats.get(key, {}).values():
            self._queue.add(seat.key)

    def _load_changed(self, load: SeatLoad) -> None:
        if not load.queued and load.key.tenant not in self._seats.get(load.key.function, ()):
            return
        seat = self._state(load.key)
        idle_seconds = 0 if load.queued or load.running else load.idle_seconds
        if idle_seconds is not None:
            seat.requested_at = max(seat.requested_at or -math.inf, monotonic() - idle_seconds)
            seat.used_at = max(seat.used_at, seat.requested_at)
        if load.unreachable:
            self._check(seat, self._probe(seat, load.unreachable))
        if load.queued or seat.paused or not self._world.serving(seat.key):
            self._queue.add(seat.key)

    def _publish(self, seat: SeatState) -> None:
        endpoints = tuple(
            Endpoint(
                name=i.name,
                host=i.host,
                port=i.port,
                secret=i.claim.secret if i.gated else None,
                start=i.claim.start,
            )
            for i in self._world.serving(seat.key)
            if i.claim and not seat.paused
        )
        view = SeatView(key=seat.key, endpoints=endpoints, waiting_for=seat.waiting_for)
        self._routers.publish_seat(view)

    # The decisions.

    async def _reconcile(self, key: SeatKey) -> None:
        seat = self._seats.get(key.function, {}).get(key.tenant)
        if seat is None:
            return
        await self._clear_the_dead(seat)
        function = self._world.functions.get(key.function)
        if function is None:
            await self._vacate(seat, "Deleted", "its function was deleted")
            self._refuse(seat, ErrorCode.UNKNOWN_FUNCTION, f'"{key.function}" was deleted')
        elif not function.spec.tenants.admits(key.tenant):
            await self._vacate(seat, "Deleted", "it no longer matches tenants.pattern")
            self._refuse(seat, ErrorCode.BAD_TENANT, "the tenant does not match tenants.pattern")
        else:
            await self._steer(seat, function)
        self._explain_wait(seat)
        self._forget_if_empty(seat, function)
        self._admit_next_replacement(key.function)

    async def _clear_the_dead(self, seat: SeatState) -> None:
        world = self._world
        for instance in world.of_seat[seat.key]:
            if instance.phase is Phase.CLAIMED and seat.attempt is None:
                await world.retire(instance)
            elif instance.phase is Phase.SERVING and instance.ended:
                output = await world.backend.last_output(instance)
                await self._lose(seat, instance, f"{instance.ended}\n{output}".rstrip())
            elif instance.pool not in world.pools:
                await world.retire(instance)

    async def _steer(self, seat: SeatState, function: Function) -> None:
        options = self._rollouts.options(function.key, seat.backoffs)
        serving = self._world.serving(seat.key)
        serving.sort(key=lambda i: (versions.staleness(i, options), self._loads.running(i) == 0))
        wanted = max(1, function.spec.scale.min)
        waiting = self._loads.queued(seat.key) > 0 and not serving
        idle_in = self._idle_in(seat, function)
        if 0 < idle_in < math.inf:
            self._queue.add_after(seat.key, idle_in)

        if seat.attempt is not None:
            if self._is_in_vain(seat.attempt, options, waiting=waiting, idle=idle_in <= 0):
                self._give_up(seat)
        elif waiting:
            self._serve_the_waiting(seat, function, options)
        elif idle_in <= 0:
            if serving:
                self._check(seat, self._reap(seat))
        elif len(serving) > wanted:
            for instance in serving[wanted:]:
                await self._retire(seat, instance, "Replaced", "it is no longer needed")
        elif len(serving) < function.spec.scale.min and (serving or seat.requested_at):
            if self._is_due(seat, options):
                self._attempt(seat, versions.for_waiting(options, monotonic()), replacing=False)
        elif serving and (better := versions.improvements(serving[-1], options)):
            self._replace(seat, serving[-1], better)

    def _idle_in(self, seat: SeatState, function: Function) -> float:
        """Seconds until the seat has been idle for long enough."""
        if self._loads.busy(seat.key):
            seat.used_at = monotonic()
        elif seat.used_at == -math.inf:
            return 0
        return seat.used_at + function.spec.idle_timeout.seconds - monotonic()

    def _is_in_vain(
        self, attempt: Attempt, options: Sequence[Option], *, waiting: bool, idle: bool
    ) -> bool:
        choose = versions.for_replacing if attempt.replacing else versions.for_waiting
        best, mine = choose(options, monotonic()), attempt.option.version.revision
        if attempt.instance is None:
            if attempt.replacing and waiting:
                return True
            nobody_needs_it = not waiting and (idle or self._pools.full(attempt.pool))
            return nobody_needs_it or best is None or best.version.revision != mine
        # Code that is loading is cut short only for a newer version that stands a chance.
        ahead = [option.version.revision for option in options]
        if mine not in ahead:
            return True
        return best is not None and not best.doubted and best in options[: ahead.index(mine)]

    def _serve_the_waiting(
        self, seat: SeatState, function: Function, options: Sequence[Option]
    ) -> None:
        key, limit = function.key, function.spec.tenants.max
        option = versions.for_waiting(options, monotonic())
        if limit is not None and self._occupied(key) >= limit:
            detail = (
                f'function "{key}" already has {limit} tenants; try later, or raise tenants.max'
            )
            self._refuse(seat, ErrorCode.NO_CAPACITY, detail)
        elif option is not None:
            self._attempt(seat, option, replacing=False)
        elif options:
            failure = seat.failure or self._rollouts.failure(key, options[0].version)
            self._refuse_start(seat, failure.summary if failure else "it failed a moment ago")
        else:
            verdict = self._rollouts.obstacle(key, self._rollouts.versions(key)[0])
            self._refuse_start(
                seat, f"it is not ready ({verdict.reason if verdict else 'unknown'})"
            )

    def _occupied(self, function: Key) -> int:
        seats = self._seats[function].values()
        return sum(bool(seat.attempt or self._world.serving(seat.key)) for seat in seats)

    def _is_due(self, seat: SeatState, options: Sequence[Option]) -> bool:
        """Whether a start that nobody waits for may begin. If not yet, looks again when it may."""
        due = max(seat.quiet_until, min((o.not_before for o in options), default=math.inf))
        pause = due - monotonic()
        if 0 < pause < math.inf:
            self._queue.add_after(seat.key, pause)
        return pause <= 0

    def _replace(self, seat: SeatState, old: Instance, better: Sequence[Option]) -> None:
        option = self._is_due(seat, better) and versions.for_replacing(better, monotonic())
        if not option or seat.checking:
            return
        function = seat.key.function
        if len(self._replacing[function]) >= (MAX_REPLACEMENTS if option.version.started else 1):
            self._next_to_replace[function][seat.key] = None
        elif not self._pools.full(Key(function.namespace, option.version.program.pool)):
            self._attempt(seat, option, replacing=True)
        elif old.pool.name == option.version.program.pool and not option.doubted:
            self._check(seat, self._make_room(seat, old))
        else:
            self._queue.add_after(seat.key, _RETRY_SECONDS)

    def _admit_next_replacement(self, function: Key) -> None:
        line, under_way = self._next_to_replace[function], self._replacing[function]
        if line and len(under_way) < MAX_REPLACEMENTS:
            started = (
                function in self._world.functions and self._rollouts.versions(function)[0].started
            )
            if started or not under_way:
                del line[first := next(iter(line))]
                self._queue.add(first)
        if not line and not under_way:
            del self._next_to_replace[function], self._replacing[function]

    def _explain_wait(self, seat: SeatState) -> None:
        attempt, waiting_for = seat.attempt, ""
        if attempt and not attempt.instance and self._pools.full(attempt.pool):
            waiting_for = f'pool "{attempt.pool}" is at maxInstances; raise it, or try again later'
        elif attempt and not attempt.instance:
            self._queue.add_after(seat.key, _RETRY_SECONDS / 4)  # Others may yet fill the pool.
        if waiting_for != seat.waiting_for:
            seat.waiting_for = waiting_for
            self._publish(seat)

    def _forget_if_empty(self, seat: SeatState, function: Function | None) -> None:
        key = seat.key
        if self._world.of_seat.count(key) or seat.attempt or seat.checking:
            return
        pause = 0.0
        if function is not None:
            pause = max((b.forgotten_at for b in seat.backoffs.values()), default=0) - monotonic()
            if function.spec.scale.min and seat.quiet_until > monotonic():
                pause = max(pause, seat.quiet_until - monotonic())
        if pause > 0:
            self._queue.add_after(key, pause)
        else:
            del self._seats[key.function][key.tenant]
            if not self._seats[key.function]:
                del self._seats[key.function]

    # The actions.

    def _refuse(self, seat: SeatState, code: ErrorCode, detail: str) -> None:
        if self._loads.queued(seat.key):
            self._routers.refuse(seat.key, code, detail)

    def _refuse_start(self, seat: SeatState, cause: str) -> None:
        function = seat.key.function
        name = function.name + (f" -n {function.namespace}" if "." in str(function) else "")
        detail = (
            f'function "{function}" cannot start: {cause}; see "hotseat describe function {name}"'
        )
        self._refuse(seat, ErrorCode.START_FAILED, detail)

    def _attempt(self, seat: SeatState, option: Option | None, *, replacing: bool) -> None:
        assert option is not None
        attempt = seat.attempt = Attempt(seat.key, option, replacing)
        if replacing:
            self._replacing[seat.key.function].add(seat.key)

        def finished(_: object) -> None:
            seat.attempt = seat.attempting = None
            self._replacing[seat.key.function].discard(seat.key)
            self._queue.add(seat.key)

        seat.attempting = self._tasks.start(self._run_attempt(seat, attempt))
        seat.attempting.add_done_callback(finished)

    def _give_up(self, seat: SeatState) -> None:
        if seat.attempting is not None:
            seat.attempting.cancel()

    async def _run_attempt(self, seat: SeatState, attempt: Attempt) -> None:
        revision, began = attempt.option.version.revision, monotonic()
        try:
            instance = await self._claimer.run(attempt)
        except PoolFailed as failure:
            seat.quiet_until = monotonic() + _RETRY_SECONDS
            if not self._world.serving(seat.key):
                self._refuse_start(seat, failure.summary)
            await self._routers.settle(seat.key)
        except Exception as error:
            self._note_failure(seat, attempt, error)
            if not isinstance(error, StartFailed):
                raise
        else:
            seat.backoffs.pop(revision, None)
            seat.failure = None
            self._rollouts.started(seat.key.function, revision)
            took = f"{(monotonic() - began) * 1000:.0f} ms"
            await asyncio.sleep(0)  # The routers hear first.
            self._world.record(
                seat.key, "Claimed", f"claimed {instance.name} in {took}", instance=instance
            )

    def _note_failure(self, seat: SeatState, attempt: Attempt, error: Exception) -> None:
        revision = attempt.option.version.revision
        failure = (
            error if isinstance(error, StartFailed) else StartFailed("Hotseat failed", repr(error))
        )
        repeated = (
            revision in seat.backoffs and seat.failure and seat.failure.summary == failure.summary
        )
        now = monotonic()
        seat.backoffs = {r: b for r, b in seat.backoffs.items() if b.forgotten_at > now}
        seat.backoffs[revision] = seat.backoffs.get(revision, Backoff()).after_failure(now)
        seat.failure = failure
        self._rollouts.failed(seat.key, attempt.option, failure)
        if not repeated:
            kept = "; the last good version keeps serving" if attempt.replacing else ""
            message = f"cannot start: {failure.summary}{kept}\n{failure.detail}".rstrip()
            self._world.record(
                seat.key, "StartFailed", message, instance=attempt.instance, warning=True
            )

    def _check(self, seat: SeatState, check: Coroutine[Any, Any, None]) -> None:
        if seat.checking is not None:
            check.close()
            return

        def finished(task: asyncio.Task[None]) -> None:
            seat.checking = None
            failed = not task.cancelled() and task.exception()
            self._queue.add_after(seat.key, _RETRY_SECONDS if failed else 0)

        seat.checking = self._tasks.start(check)
        seat.checking.add_done_callback(finished)

    async def _reap(self, seat: SeatState) -> None:
        # Reports are up to a second old, and missing information is not idleness.
        await self._routers.settle(seat.key)
        function = self._world.functions.get(seat.key.function)
        if function is not None and self._idle_in(seat, function) <= 0:
            await self._vacate(seat, "Reaped", f"idle for {function.spec.idle_timeout}")

    async def _probe(self, seat: SeatState, names: Sequence[str]) -> None:
        """A router cannot reach these. A process may live on after its server has stopped."""
        for instance in self._world.serving(seat.key):
            if instance.name in names and not await is_ready(instance.host, instance.port, None):
                await asyncio.sleep(0.05)  # If it is dying, how it ends says more.
                if instance in self._world.serving(seat.key):
                    await self._lose(seat, instance, "stopped accepting connections")

    async def _make_room(self, seat: SeatState, old: Instance) -> None:
        """In a full pool the old must go before the new. Hold the seat's requests for a moment, and
        go on only if those that are running end within it."""
        self._replacing[seat.key.function].add(seat.key)
        seat.paused = True
        self._publish(seat)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PAUSE_SECONDS):
                    await self._routers.settle(seat.key)
                    while self._loads.running(old):
                        await asyncio.sleep(0.01)
                await self._retire(seat, old, "Replaced", "its pool is full, so it goes first")
                return
            seat.quiet_until = monotonic() + _PAUSE_AGAIN_SECONDS
        finally:
            seat.paused = False
            self._publish(seat)
            self._replacing[seat.key.function].discard(seat.key)

    async def _vacate(self, seat: SeatState, reason: str, why: str) -> None:
        self._give_up(seat)
        for instance in self._world.serving(seat.key):
            await self._retire(seat, instance, reason, why)

    async def _retire(self, seat: SeatState, instance: Instance, reason: str, why: str) -> None:
        await self._world.retire(instance)
        self._world.record(seat.key, reason, f"stopping {instance.name}: {why}", instance=instance)

    async def _lose(self, seat: SeatState, instance: Instance, how: str) -> None:
        seat.quiet_until = monotonic() + _RETRY_SECONDS
        await self._world.retire(instance)
        message = f"{instance.name} {how}"
        self._world.record(seat.key, "InstanceLost", message, instance=instance, warning=True)
