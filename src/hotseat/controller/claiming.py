"""What happens on a tenant's first request, once the controller has heard of it."""

import asyncio
import contextlib
import random
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from hotseat.backends.protocols import Conflict
from hotseat.controller.pools import Pools
from hotseat.controller.world import World
from hotseat.decisions.versions import Option
from hotseat.model.errors import HotseatError, InstanceGone, StartFailed
from hotseat.model.instances import Claim, Instance, Phase, Start
from hotseat.model.keys import Key, SeatKey
from hotseat.snapshots.stores.protocol import Layer
from hotseat.wire.tracing import NO_SPAN, Span

MAX_LOST = 5

_MAX_CONFLICTS = 20
_CONFLICT_PAUSE_SECONDS = (0.002, 0.01)


@dataclass(eq=False)
class Attempt:
    """One try at giving a seat one more instance. `instance` is set once it has claimed one.

    `rank` is its place in the pool's line; see `decisions/sharing.py`.
    """

    seat: SeatKey
    option: Option
    rank: int = 0
    replacing: str | None = None  # the instance that is to go once this one serves
    ticket: str | None = None
    stateful: bool = False
    epoch: int = 0
    layers: tuple[Layer, ...] = ()  # of the snapshot that it expects to wake from
    start: Start | None = None  # in place of how it came by its instance
    candidate: Key | None = None  # the instance that it is claiming, or has claimed
    instance: Instance | None = None
    task: asyncio.Task[None] | None = None
    span: Span = NO_SPAN

    def cancel(self) -> None:
        if self.task is not None:
            self.task.cancel()

    @property
    def waits(self) -> bool:
        """Whether giving it up would waste no instance."""
        return self.candidate is None

    @property
    def leaves_line(self) -> bool:
        """Whether it waited and is being given up. A claim begun meanwhile would be ranked behind
        it, and so be the next to begin anew, without end."""
        return self.waits and self.task is not None and bool(self.task.cancelling())

    @property
    def pool(self) -> Key:
        return Key(self.seat.function.namespace, self.option.version.program.pool)


def too_many_lost(last: Exception) -> StartFailed:
    return StartFailed(f"{MAX_LOST} instances in a row were lost as they were claimed", str(last))


class Claimer:
    def __init__(self, world: World, pools: Pools, me: str) -> None:
        self.me = me
        self._world = world
        self._pools = pools
        self._assigning: dict[Key, asyncio.Timeout] = {}
        world.instances.listen(self._instance_changed)

    async def run(self, attempt: Attempt) -> Instance:
        """Return a Serving instance, or raise StartFailed. The seat retires one left Claimed."""
        program = attempt.option.version.program
        env = await self._world.env_of(attempt.seat, program)
        for _ in range(MAX_LOST):
            with attempt.span.step("claim"):
                instance = await self.claim(attempt)
            try:
                with attempt.span.step("assign"):
                    await self.assign(instance, attempt, env)
                return await self._world.backend.advance(instance, Phase.SERVING)
            except (Conflict, InstanceGone) as error:
                last = error
            await self._world.retire(instance)
            attempt.instance = None
        raise too_many_lost(last)

    async def claim(
        self, attempt: Attempt, before: Callable[[Instance], Awaitable[None]] | None = None
    ) -> Instance:
        """Win one warm instance for the seat, awaiting `before` for each try. Raises PoolFailed."""
        for _ in range(_MAX_CONFLICTS):
            attempt.candidate = None
            async with self._pools.reserve(attempt.pool, attempt.rank) as (warm, start):
                claim = Claim(
                    seat=attempt.seat,
                    revision=attempt.option.version.revision,
                    secret=secrets.token_hex(16),
                    start=attempt.start or start,
                    ticket=attempt.ticket,
                    by=self.me,
                    epoch=attempt.epoch,
                    terms=attempt.option.terms,
                    key_id=self._world.issuer.key_id if self._world.roll.find(attempt.seat) else "",
                    trace=attempt.span.context if attempt.span.recording else "",
                )
                attempt.candidate = warm.key
                if before:
                    await before(warm)
                counts = self._pools.claims(attempt.pool)
                try:
                    attempt.instance = await self._world.backend.claim(warm, claim)
                    counts.won += 1
                    return attempt.instance
                except Conflict:
                    counts.conflicts += 1
                    # Still reserved, so that no other claim here runs into it meanwhile.
                    await asyncio.sleep(random.uniform(*_CONFLICT_PAUSE_SECONDS))
                except (HotseatError, OSError):
                    counts.errors += 1
                    await self._undo(warm, claim)
                    raise
        raise Conflict(f"{_MAX_CONFLICTS} warm instances in a row went to others")

    async def _undo(self, warm: Instance, claim: Claim) -> None:
        """A write whose answer was lost may have gone through. If that shows only later, the seat
        finds the instance claimed by this controller and retires it then."""
        current = self._world.instances.get(warm.key)
        if current and current.claim and current.claim.secret == claim.secret:
            await self._world.retire(current)

    async def assign(self, instance: Instance, attempt: Attempt, env: dict[str, str]) -> None:
        world = self._world
        async with self.watching(instance, timed=True):
            await world.agent.assign(instance, attempt.option.version.program, env)
            function = world.functions.get(attempt.seat.function)
            if function and function.spec.limit:
                await world.backend.open_gate(instance)

    @contextlib.asynccontextmanager
    async def watching(self, instance: Instance, *, timed: bool) -> AsyncIterator[None]:
        """Ends with StartFailed if the claimed instance does or, if `timed`, at startTimeout."""
        world = self._world
        pool, current = world.pools.get(instance.pool), world.instances.get(instance.key)
        if pool is None:
            raise InstanceGone("its pool was deleted")
        if instance.epoch and not (current and current.alive_in(Phase.CLAIMED)):
            raise InstanceGone("its instance has gone")
        limit = pool.spec.start_timeout
        try:
            seconds = limit.seconds if timed else None
            async with asyncio.timeout(seconds) as self._assigning[instance.key]:
                try:
                    yield
                finally:
                    del self._assigning[instance.key]  # A timeout that is over cannot be moved.
        except InstanceGone:
            raise
        except (StartFailed, TimeoutError) as error:
            current = world.instances.get(instance.key)
            if current is None or current.phase is Phase.DRAINING:
                raise InstanceGone("its instance was taken away") from None
            cause = current.ended or f"was not ready within the pool's startTimeout ({limit})"
            failure = (
                error if isinstance(error, StartFailed) else StartFailed(f"its process {cause}")
            )
            detail = failure.detail or await world.backend.last_output(instance)
            raise StartFailed(failure.summary, detail) from None

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        """Stop waiting for an instance that has ended, or is being taken away."""
        timeout = self._assigning.get(old.key) if old else None
        if timeout and not timeout.expired() and not (new and new.alive_in(Phase.CLAIMED)):
            timeout.reschedule(0)
