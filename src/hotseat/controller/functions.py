"""Tells routers of each function, and writes its status."""

import asyncio
import contextlib
import logging

from msgspec.structs import replace

from hotseat.backends.protocols import Conflict
from hotseat.controller.mesh import Mesh
from hotseat.controller.rollouts import Rollouts
from hotseat.controller.seat_book import SeatBook
from hotseat.controller.world import World
from hotseat.decisions.conditions import Verdict, conditions
from hotseat.decisions.routes import RouteTable
from hotseat.decisions.versions import can_improve
from hotseat.model.functions import Auth, Function, FunctionStatus
from hotseat.model.implied import is_implied
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool
from hotseat.model.resources import ready_condition, respecified
from hotseat.model.values import now
from hotseat.wire.gossip import Settle
from hotseat.wire.messages import Policy

# A status is a write, which each claim must not pay for.
_STATUS_DELAY_SECONDS = 0.1
_CATCH_UP_SECONDS = 10
_REPORTED_BY_NOBODY_ELSE = ("PoolNotFound", "WrongForPool", "CodeUnavailable", "RouteConflict")

log = logging.getLogger(__name__)


class Functions:
    def __init__(self, world: World, rollouts: Rollouts, mesh: Mesh, book: SeatBook) -> None:
        self._book = book
        self._world = world
        self._rollouts = rollouts
        self._mesh = mesh
        self._routes = RouteTable()
        self._on_pool = world.functions.index(lambda function: function.pool)
        self._serving_seats = world.instances.census(_serving_seat)
        self._revisions = world.instances.census(_revisions)
        self._changed = asyncio.Event()
        self._queue = world.work_queue("function", self._reconcile)

    def start(self) -> None:
        self._world.functions.listen(self._function_changed)
        self._world.pools.listen(self._pool_changed)
        self._world.instances.listen(self._instance_changed)
        self._rollouts.on_change.append(self._options_changed)
        self._mesh.shares.on_change.append(self._shares_changed)
        self._mesh.on_settle.append(self._catch_up)

    async def close(self) -> None:
        await self._queue.close()

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if old and new and not respecified(old, new):
            if old.status != new.status:
                self._options_changed(new.key)  # Someone else may have written it.
            return
        self._changed.set()
        function = new or old
        assert function is not None
        key = function.key
        affected = {key, *(rival for _, rival, _ in self._routes.rivals(key))}
        policy = self._publish(key)
        if policy is None:
            self._routes.remove(key)
        else:
            self._routes.put(key, policy.created_at, policy.routes)
        for other in affected.union(rival for _, rival, _ in self._routes.rivals(key)):
            self._queue.add(other)

    def _publish(self, key: Key) -> Policy | None:
        function, routers = self._world.functions.get(key), self._mesh.routers
        policy = _policy(function, self._world.pools.get(function.pool)) if function else None
        if policy and policy.needs_token:
            routers.token_keys = self._world.issuer.public_keys
        routers.publish_function(key, policy)
        return policy

    def _pool_changed(self, old: Pool | None, new: Pool | None) -> None:
        if (pool := new or old) and (old and old.spec.runtime) != (new and new.spec.runtime):
            for function in self._on_pool[pool.key]:
                self._publish(function.key)

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if (instance := new or old) and instance.seat:
            self._options_changed(instance.seat.function)

    def _shares_changed(self) -> None:
        for key in self._world.functions:
            self._options_changed(key)

    async def _catch_up(self, request: Settle) -> None:
        if request.function is None:
            return
        key, generation = request.function
        # Bounded, because the function may have been deleted since.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                while (f := self._world.functions.get(key)) is None or (
                    f.metadata.generation < generation
                ):
                    self._changed.clear()
                    await self._changed.wait()

    def _options_changed(self, key: Key) -> None:
        self._queue.add_after(key, _STATUS_DELAY_SECONDS)

    async def _reconcile(self, key: Key) -> None:
        function = self._world.functions.get(key)
        if function is None or not (self._mesh.shares.owns(key) or is_implied(function)):
            return
        verdict, before = self._readiness(key), ready_condition(function)
        if verdict.holds and not (before and before.status == "True"):
            # Ready means that no new request meets the old version, at any router.
            withdrawn = tuple(
                (i.seat, i.name)
                for i in self._world.of_function[key]
                if i.seat and i.phase is Phase.DRAINING
            )
            generation = key, function.metadata.generation
            await self._mesh.settle(Settle(function=generation, withdrawn=withdrawn))
            if self._world.functions.get(key) is not function:
                self._queue.add(key)
                return
            verdict = self._readiness(key)
        if verdict.reason in _REPORTED_BY_NOBODY_ELSE and verdict.message != getattr(
            before, "message", None
        ):
            log.warning("%s: %s", key, verdict.message)
        status = FunctionStatus(
            observed_generation=function.metadata.generation,
            conditions=conditions({"Ready": verdict}, function.status.conditions, now()),
            seats=len(self._serving_seats[key]),
            versions=self._rollouts.versions(key),
        )
        if status != function.status:
            try:
                await self._world.store.write_status(replace(function, status=status))
            except Conflict:
                self._queue.add(key)

    def _readiness(self, key: Key) -> Verdict:
        rollouts = self._rollouts
        newest = rollouts.versions(key)[0]
        if verdict := rollouts.pending(key) or rollouts.obstacle(key, newest):
            return verdict
        options = rollouts.options(key, {})
        stale = sum(n for on, n in self._revisions[key].items() if can_improve(*on, options))
        if restarting := sum(seat.restarting for seat in self._book.of(key).values()):
            stale += restarting
            self._options_changed(key)
        failure = rollouts.failure(key, newest)
        if failure and (stale or not newest.started):
            kept = "; the last good version keeps serving" if stale or len(options) > 1 else ""
            kept += f"; {remark}" if (remark := rollouts.on_old_pool(key)) else ""
            message = f"{failure.summary}{kept}\n{failure.detail}".rstrip()
            return Verdict(False, "StartFailed", message)
        if stale:
            return Verdict(False, "Updating", f"instances still to be replaced: {stale}")
        for route, rival, wins in self._routes.rivals(key):
            if wins:
                where = f"{route.host or ''}{route.path or route.prefix}"
                message = f'the older function "{rival}" has the route {where}; change one of them'
                return Verdict(False, "RouteConflict", message)
        return Verdict(True, "Ready", rollouts.on_old_pool(key))


def _serving_seat(instance: Instance) -> tuple[Key, SeatKey] | None:
    seat = instance.seat
    return (seat.function, seat) if seat and instance.alive_in(Phase.SERVING) else None


def _revisions(instance: Instance) -> tuple[Key, tuple[str, str]] | None:
    """Its function's and its pool's, if it would be replaced for being behind."""
    claim = instance.claim
    if claim is None or claim.ticket or not instance.alive_in(Phase.CLAIMED, Phase.SERVING):
        return None
    return claim.seat.function, (claim.revision, instance.pool_revision)


def _policy(function: Function, pool: Pool | None) -> Policy:
    spec, created_at = function.spec, function.metadata.creation_timestamp
    assert created_at is not None
    needs_token = spec.auth is Auth.TOKEN
    required = spec.stateful if spec.tenants.required is None else spec.tenants.required
    return Policy(
        key=function.key,
        created_at=created_at,
        routes=spec.routes,
        direct=spec.is_direct,
        tenants=replace(spec.tenants, required=required and not needs_token),
        needs_token=needs_token,
        runtime=pool.spec.runtime if pool else None,
        pool=spec.pool,
        uid=function.metadata.uid,
        generation=function.metadata.generation,
        timeout=spec.timeout,
        queue=spec.queue,
        oneshot=spec.oneshot,
        scales=spec.scales and bool(spec.limit or spec.scale.target_in_flight),
    )
