"""Giving a seat one more instance, and remembering how that went."""

import asyncio
import logging
import math
import random
from collections.abc import Sequence
from time import monotonic

from hotseat.backends.protocols import Conflict
from hotseat.controller.claiming import Attempt, Claimer
from hotseat.controller.mesh import Mesh
from hotseat.controller.pools import PoolFailed, Pools
from hotseat.controller.rollouts import Rollouts
from hotseat.controller.seat_book import RETRY_SECONDS, SeatBook, SeatState
from hotseat.controller.sleep.waking import Waker
from hotseat.controller.world import World
from hotseat.decisions import versions
from hotseat.decisions.backoff import Backoff
from hotseat.decisions.versions import Option
from hotseat.model.errors import HotseatError, StartFailed
from hotseat.model.functions import Function
from hotseat.model.instances import Instance, Phase, Start
from hotseat.model.log_fields import about
from hotseat.model.problems import ErrorCode
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable
from hotseat.wire import tracing
from hotseat.wire.gossip import Failure

_REFUSING_SECONDS = 0.05
_WAKE_PAUSE_SECONDS = 2

log = logging.getLogger(__name__)


class Starter:
    def __init__(
        self, world: World, pools: Pools, rollouts: Rollouts, mesh: Mesh, book: SeatBook
    ) -> None:
        self._world = world
        self._pools = pools
        self._rollouts = rollouts
        self._mesh = mesh
        self._book = book
        self._claimer = Claimer(world, pools, mesh.shares.me)
        self._waker = Waker(world, book, self._claimer)

    def serve_the_waiting(
        self,
        seat: SeatState,
        function: Function,
        options: Sequence[Option],
        ticket: str | None = None,
        rank: int = 0,
    ) -> bool:
        """Begin a claim; or return False, having told those who wait why there will be none."""
        key, limit = function.key, function.spec.tenants.max
        option = versions.for_waiting(options, monotonic())
        if limit is not None and self._other_tenants(seat) >= limit:
            detail = f'function "{key}" has its {limit} tenants; try later, or raise tenants.max'
            self._book.refuse(seat, ErrorCode.NO_CAPACITY, detail)
        elif seat.failure and seat.workspace.wake_backoff.until > monotonic():
            self._book.refuse_for_store(seat, seat.failure.detail)
        elif option is not None:
            self.begin(seat, Attempt(seat.key, option, rank, ticket=ticket))
            return True
        elif options:
            failure = seat.failure or self._rollouts.failure(key, options[0].version)
            self._refuse(seat, failure.summary if failure else "it failed a moment ago")
        else:
            verdict = self._rollouts.obstacle(key, self._rollouts.versions(key)[0])
            cause = f"it is not ready ({verdict.reason if verdict else 'unknown'})"
            if verdict and verdict.reason == "PoolNotReady":  # Only the first line is a caller's.
                cause += ": " + verdict.message.partition("\n")[0]
            self._refuse(seat, cause)
        return False

    def is_due(self, seat: SeatState, options: Sequence[Option]) -> bool:
        """Whether a start that nobody waits for may begin. If not yet, looks again when it may."""
        due = max(seat.quiet_until, min((o.not_before for o in options), default=math.inf))
        pause = due - monotonic()
        if 0 < pause < math.inf:
            self._book.queue.add_after(seat.key, pause)
        return pause <= 0

    def is_in_vain(
        self, attempt: Attempt, options: Sequence[Option], *, waiting: bool, idle: bool
    ) -> bool:
        choose = versions.for_replacing if attempt.replacing else versions.for_waiting
        best, mine = choose(options, monotonic()), attempt.option.version.revision
        if attempt.instance is None:
            nobody_needs_it = not waiting and (idle or self._pools.full(attempt.pool))
            if nobody_needs_it or best is None or best.version.revision != mine:
                return True
            return attempt.waits and not attempt.ticket and best.terms != attempt.option.terms
        # Code that is loading is cut short only for a newer version that stands a chance.
        revisions = [option.version.revision for option in options]
        if mine not in revisions:
            return True
        return best is not None and not best.doubted and best in options[: revisions.index(mine)]

    def begin(self, seat: SeatState, attempt: Attempt) -> None:
        def finished(_: object) -> None:
            seat.attempts.remove(attempt)
            seat.restarting = False
            self._book.queue.add(seat.key)

        attempt.stateful = self._world.functions[seat.key.function].spec.stateful
        seat.attempts.append(attempt)
        attempt.task = self._book.tasks.start(self._run(seat, attempt))
        attempt.task.add_done_callback(finished)

    async def _run(self, seat: SeatState, attempt: Attempt) -> None:
        revision, began = attempt.option.version.revision, monotonic()
        try:
            instance = await self._start(seat, attempt)
        except (SnapshotUnavailable, SnapshotCorrupt) as error:
            self._note_store_failure(seat, attempt, error)
            await asyncio.sleep(_REFUSING_SECONDS)
        except PoolFailed as failure:
            seat.quiet_until = monotonic() + RETRY_SECONDS
            if not self._world.serving(seat.key) and not any(a.instance for a in seat.attempts):
                self._refuse(seat, failure.summary, no_room=failure.no_room)
            # Or the next reconcile would take those just refused to be waiting still.
            await asyncio.sleep(_REFUSING_SECONDS)
        except StartFailed as failure:
            self._note_failure(seat, attempt, failure)
        except (HotseatError, OSError) as error:
            if attempt.stateful and isinstance(error, Conflict) and not attempt.instance:
                await asyncio.sleep(_REFUSING_SECONDS)  # Another has it, or had until just now.
                return
            # The backend is in trouble, and that is not the function's fault.
            log.warning(
                "%s: a claim failed, and will be tried again: %s",
                seat.key.function,
                error,
                extra=about(seat.key),
            )
            await asyncio.sleep(RETRY_SECONDS * random.uniform(0.25, 1))
        except Exception as error:
            self._note_failure(seat, attempt, StartFailed("Hotseat failed", repr(error)))
            raise
        else:
            seat.backoffs.pop(revision, None)
            seat.failure, seat.lost_instance = None, False
            self._book.habits.claim_took(seat.key, took := monotonic() - began)
            self._pools.claims(attempt.pool).starts.observe(took)
            await asyncio.sleep(0)  # The routers hear first.
            self._tell_of_start(seat, attempt, instance, took)
            seat.replaced = attempt.replacing or seat.replaced

    async def _start(self, seat: SeatState, attempt: Attempt) -> Instance:
        parent = self._mesh.loads.trace_of(seat.key, attempt.ticket)
        with tracing.begin("start", parent).running() as attempt.span:
            attempt.span.note(tracing.of_seat(seat.key))
            try:
                if attempt.stateful:
                    return await self._waker.run(seat, attempt)
                return await self._claimer.run(attempt)
            finally:
                if (won := attempt.instance) and won.claim:
                    start = won.claim.start.value
                    attempt.span.note({"hotseat.instance": won.name, "hotseat.start": start})

    def _tell_of_start(
        self, seat: SeatState, attempt: Attempt, instance: Instance, seconds: float
    ) -> None:
        reason, message = "Claimed", f"claimed {instance.name} in {seconds * 1000:.0f} ms"
        if attempt.start and (saved := seat.workspace.saved):
            reason = attempt.start.capitalize()
            message += f", with its workspace of {saved.saved_at:%Y-%m-%d %H:%M:%S} UTC"
        if lost := attempt.start is Start.RECOVERED:
            message += "; its last instance was lost, and with it what it wrote after that"
        self._world.record(seat.key, reason, message, instance=instance, warning=lost)

    def _note_store_failure(self, seat: SeatState, attempt: Attempt, error: HotseatError) -> None:
        if not seat.failure or seat.failure.detail != str(error):
            reason = type(error).__name__
            self._world.record(seat.key, reason, f"it cannot be woken: {error}", warning=True)
        self._book.refuse_for_store(seat, str(error))
        # Asking the store again costs little, unless it takes an instance to find out.
        seat.workspace.wake_backoff = Backoff(
            until=monotonic() + (_WAKE_PAUSE_SECONDS if attempt.instance else 0)
        )

    def _note_failure(self, seat: SeatState, attempt: Attempt, failure: StartFailed) -> None:
        revision, now = attempt.option.version.revision, monotonic()
        before = seat.failure.summary if seat.failure and revision in seat.backoffs else None
        seat.backoffs = {r: b for r, b in seat.backoffs.items() if b.forgotten_at > now}
        seat.backoffs[revision] = seat.backoffs.get(revision, Backoff()).after_failure(now)
        seat.failure = failure
        if seat.key.function in self._world.functions:
            self._world.measures.start_failures[seat.key.function] += 1
        self._mesh.share_failure(
            Failure(
                seat=seat.key,
                revision=revision,
                pool_revision=attempt.option.pool_revision,
                summary=failure.summary,
                detail=failure.detail,
                on_terms=attempt.option.terms is not None,
            )
        )
        if failure.summary != before:
            kept = (
                "; the last good version keeps serving"
                if attempt.replacing or (seat.restarting and not attempt.option.terms)
                else ""
            )
            message = f"cannot start: {failure.summary}{kept}\n{failure.detail}".rstrip()
            self._world.record(
                seat.key, "StartFailed", message, instance=attempt.instance, warning=True
            )

    def _other_tenants(self, seat: SeatState) -> int:
        function = seat.key.function
        starting = {other.key for other in self._book.of(function).values() if other.attempts}
        held = self._world.of_function[function]
        seats = starting.union(i.seat for i in held if i.alive_in(Phase.CLAIMED, Phase.SERVING))
        return len(seats - {seat.key})

    def _refuse(self, seat: SeatState, cause: str, *, no_room: bool = False) -> None:
        function = seat.key.function
        detail = (
            f'function "{function}" cannot start: {cause}; '
            f'see "hotseat describe function {function}"'
        )
        self._book.refuse(
            seat, ErrorCode.NO_CAPACITY if no_room else ErrorCode.START_FAILED, detail
        )
