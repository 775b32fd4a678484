"""Makes a new group a copy of another, as of one moment.

The copy's status is what keeps the source's members asleep. So a controller that dies midway leaves
nothing to undo: the next one finishes, and the source wakes once the status says so.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from hotseat.controller.groups import errands
from hotseat.controller.sleep.commands import NotSaved
from hotseat.controller.sleep.forwarding import Forwarder
from hotseat.controller.world import World
from hotseat.decisions.conditions import Verdict
from hotseat.decisions.groups import MAX_STEPS, status_of
from hotseat.model.errors import HotseatError, NotFound
from hotseat.model.groups import ForkState, Group, GroupMember, GroupPhase, GroupStatus
from hotseat.model.keys import Key
from hotseat.model.text import quoted
from hotseat.model.values import now
from hotseat.reconcile.tasks import Tasks

COPY_SECONDS = 600

_Outcome = tuple[ForkState, str]


class Copier:
    def __init__(self, world: World, forwarder: Forwarder, on_done: Callable[[Key], None]) -> None:
        self._world = world
        self._forwarder = forwarder
        self._on_done = on_done
        self._jobs: dict[Key, tuple[tuple[str, ForkState | None], asyncio.Task[None]]] = {}
        self._outcomes: dict[Key, _Outcome] = {}
        self._tasks = Tasks()

    async def close(self) -> None:
        await self._tasks.close()

    def forget(self, key: Key) -> None:
        self._outcomes.pop(key, None)
        if job := self._jobs.pop(key, None):
            job[1].cancel()

    def advance(self, group: Group, source: Key) -> GroupStatus:
        """Begin what is due, and give the status that says how far the copy has come."""
        key, state = group.key, group.status.fork
        stage = group.metadata.uid, state
        if key in self._jobs and self._jobs[key][0] != stage:
            self.forget(key)
        if state in (ForkState.REFUSED, ForkState.FAILED):
            return replace(group.status, observed_generation=group.metadata.generation)
        verdict, phase = Verdict(False, "Forking", f'copying "{source}"'), GroupPhase.PENDING
        original = self._world.groups.get(source)
        if key in self._outcomes:
            state, cause = self._outcomes[key]
            if cause:
                verdict, phase = Verdict(False, f"Fork{state}", cause), GroupPhase.FAILED
        elif state is None and (original is None or original.source):
            message = f'there is no group "{source}" to copy; apply it, or remove forkOf'
            verdict = Verdict(False, "SourceNotFound", message)
        elif key not in self._jobs:
            work = self._check(group, source) if state is None else self._copy(group, source)
            self._jobs[key] = stage, self._tasks.start(self._run(group, work))
        return replace(status_of(group, phase, verdict, now()), fork=state)

    async def _run(self, group: Group, work: Awaitable[_Outcome]) -> None:
        failed = ForkState.REFUSED if group.status.fork is None else ForkState.FAILED
        try:
            async with asyncio.timeout(COPY_SECONDS):
                self._outcomes[group.key] = await work
        except TimeoutError:
            self._outcomes[group.key] = failed, f"it was not done within {COPY_SECONDS} s"
        except HotseatError as error:
            self._outcomes[group.key] = failed, str(error)
        self._on_done(group.key)

    async def _check(self, group: Group, source: Key) -> _Outcome:
        world = self._world
        theirs = {member.name: member.seat.function for member in self._require(source).members}
        for name, _, seat in group.members:
            if theirs.get(name, seat.function) != seat.function:
                cause = f'{name} of "{source}" has the function "{theirs[name]}"; use the same'
                return ForkState.REFUSED, cause
        for _, _, seat in self._with_state(group):
            if seat in world.tenures or await (await world.vault.history(seat)).has_state():
                return ForkState.REFUSED, (
                    f'tenant {quoted(seat.tenant)} of "{seat.function}" has state; '
                    "delete that seat, or choose another name"
                )
        return ForkState.COPYING, ""

    async def _copy(self, group: Group, source: Key) -> _Outcome:
        original = self._require(source)
        theirs = {member.seat for member in original.members}
        pairs = {
            seat: origin
            for name, _, seat in self._with_state(group)
            if (origin := original.seat(seat.function.name, name)) in theirs
        }
        turns = asyncio.Semaphore(MAX_STEPS)

        async def in_turn(work: Callable[[], Awaitable[object]]) -> None:
            async with turns:
                await work()

        async def all_of(works: list[Callable[[], Awaitable[object]]]) -> None:
            ends = await asyncio.gather(*map(in_turn, works), return_exceptions=True)
            for end in ends:
                # A seat that lost its last writes earlier is copied as it would wake.
                if end is not None and not isinstance(end, NotSaved):
                    raise end

        # The main agent first: its open requests may still need the others.
        forwarder = self._forwarder
        sleeps: list[Callable[[], Awaitable[object]]] = [
            partial(errands.hibernate, forwarder, origin) for origin in pairs.values()
        ]
        await all_of(sleeps[:1])
        await all_of(sleeps[1:])
        await all_of([partial(errands.copy, forwarder, to, of.tenant) for to, of in pairs.items()])
        self._require(source)
        return ForkState.DONE, ""

    def _require(self, source: Key) -> Group:
        original = self._world.groups.get(source)
        if original is None or original.metadata.deletion_timestamp:
            raise NotFound(f'group "{source}" was deleted meanwhile')
        return original

    def _with_state(self, group: Group) -> list[GroupMember]:
        functions = self._world.functions
        for member in group.members:
            if member.seat.function not in functions:
                raise NotFound(f'there is no function "{member.seat.function}"')
        return [m for m in group.members if functions[m.seat.function].spec.stateful]
