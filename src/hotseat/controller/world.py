"""What every part of the controller reads and writes through."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import NamedTuple, NoReturn, Protocol, TypeVar

from hotseat.backends.protocols import Conflict, Instances, Meter, Store
from hotseat.controller.defaults import functions_with_defaults
from hotseat.controller.groups.roll import Roll
from hotseat.controller.measures import MeasuredKeeper, Measures
from hotseat.decisions.pools import MAX_STARTING
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Code, Program
from hotseat.model.groups import Group, group_of
from hotseat.model.hibernations import Desire, Hibernation
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.pools import Pool, PoolSpec
from hotseat.model.reports import Event
from hotseat.model.values import now
from hotseat.reconcile.queue import WorkQueue
from hotseat.snapshots.keeping import Keeper
from hotseat.snapshots.vault import Vault
from hotseat.wire.passes import GROUP_PATH, GroupPass, Issuer

K = TypeVar("K", bound=Hashable)

_LAST_WORDS_SECONDS = 0.5

log = logging.getLogger(__name__)


class Assigner(Protocol):
    """The agent, as a controller sees it."""

    async def prepare(self, code: Code, namespace: str) -> None:
        """Make sure that the code can be had. Raises HotseatError."""

    async def assign(self, instance: Instance, program: Program, env: dict[str, str]) -> None:
        """Return once a claimed instance serves this program. Raises StartFailed."""

    async def sweep(self, in_use: Iterable[Code]) -> None:
        """Let go of all other code."""


class Traits(NamedTuple):
    """Where backends differ. `max_starting` bounds a pool's instances that start at once."""

    enforces_limits: bool = False
    max_starting: int = MAX_STARTING
    unenforced: Callable[[PoolSpec], str] = lambda spec: ""  # what a jail here cannot limit


def oldest(hibernations: Iterable[Hibernation]) -> Hibernation | None:
    """The one that rules, of several for one seat."""
    return min(
        hibernations, key=lambda h: (h.metadata.creation_timestamp, h.metadata.name), default=None
    )


def how_to_lift(hold: Hibernation | Group) -> str:
    if isinstance(hold, Hibernation):
        return 'run "hotseat wake", or delete the Hibernation'
    if hold.spec.suspend and not hold.metadata.deletion_timestamp:
        return "set its suspend to false"
    return f'see "hotseat describe group {hold.key}"'


def _no_signer() -> NoReturn:
    raise HotseatError("this controller has no signing key")


class World:
    def __init__(
        self,
        store: Store,
        backend: Instances,
        agent: Assigner,
        traits: Traits | None = None,
        *,
        meter: Meter | None = None,
        keeper: Keeper | None = None,
        vault: Vault | None = None,
        issuer: Issuer | None = None,
        router_url: str = "",
    ) -> None:
        self.traits = traits or Traits()
        self.on_event: list[Callable[[Event], None]] = []
        self.store = store
        self.backend = backend
        self.agent = agent
        self.meter = meter
        self.measures = Measures()
        self._keeper = MeasuredKeeper(keeper, self.measures) if keeper else None
        self.issuer = issuer or Issuer(_no_signer)
        self.router_url = router_url
        self.vault = vault or Vault(store, None)
        self.pools = store.watch(Pool)
        self.functions = functions_with_defaults(store)
        self.instances = backend.watch()
        self.in_pool = self.instances.index(lambda i: i.pool)
        self.in_phase = self.instances.index(lambda i: (i.pool, i.phase))
        self.revisions_in = self.instances.census(lambda i: (i.pool, i.pool_revision))
        self.of_seat = self.instances.index(lambda i: i.seat)
        self.of_function = self.instances.index(lambda i: i.seat and i.seat.function)
        self.tenures = store.tenures()
        self.hibernations = store.watch(Hibernation)
        self.hibernations_of = self.hibernations.index(lambda h: h.seat)
        self.hibernations_in = self.hibernations.index(lambda h: h.seat.function)
        self.hibernations_of_group = self.hibernations.index(lambda h: group_of(h.seat))
        self.groups = store.watch(Group)
        self.groups_in = self.groups.index(lambda group: group.metadata.namespace)
        self.copies_of = self.groups.index(lambda group: group.source)
        self.roll = Roll(self.groups)

    @property
    def keeper(self) -> Keeper:
        if self._keeper is None:
            raise HotseatError("this controller keeps no workspaces")
        return self._keeper

    def work_queue(
        self, name: str, reconcile: Callable[[K], Awaitable[None]], *, workers: int | None = None
    ) -> WorkQueue[K]:
        """One that the metrics show."""
        queue = WorkQueue(name, reconcile, workers=workers)
        self.measures.queues.append(queue)
        return queue

    def ruling(self, seat: SeatKey) -> Hibernation | None:
        return oldest(self.hibernations_of[seat])

    def hold_on(self, seat: SeatKey) -> Hibernation | Group | None:
        ruling = self.ruling(seat) if self.hibernations_of.count(seat) else None
        if ruling and ruling.spec.desire is Desire.HIBERNATE:
            return ruling
        return self.roll.holder(seat)

    async def env_of(self, seat: SeatKey, program: Program) -> dict[str, str]:
        """The variables that a claim brings. Raises StartFailed."""
        env = await self.backend.read_env(seat.function.namespace, program.env_from) | program.env
        if found := self.roll.find(seat):
            group, place = found
            token = self.issuer.issue(GroupPass(group.key, group.metadata.uid))
            env |= {
                "HOTSEAT_GROUP": group.key.name,
                "HOTSEAT_MEMBER": place.name,
                "HOTSEAT_ROLE": place.role.value,
                "HOTSEAT_GROUP_URL": f"{self.router_url.rstrip('/')}{GROUP_PATH}{token}",
            }
        return env

    def serving(self, seat: SeatKey) -> list[Instance]:
        """The instances that take any of a seat's requests, as a oneshot's does not."""
        return [i for i in self.of_seat[seat] if i.alive_in(Phase.SERVING) and not i.ticket]

    async def retire(self, instance: Instance) -> None:
        """Begin an instance's end, unless it has left the phase that this was decided in."""
        if instance.phase is Phase.DRAINING:
            return
        try:
            await self.backend.advance(instance, Phase.DRAINING)
        except Conflict:
            pass
        except HotseatError:
            # One that takes no write must not hold up the rest, and these have nothing to drain.
            if instance.alive_in(Phase.SERVING):
                raise
            await self.backend.release(instance)

    async def dismiss(self, instance: Instance, reason: str, why: str) -> None:
        """Retire a seat's instance, and leave an event."""
        assert instance.seat is not None
        await self.retire(instance)
        self.record(instance.seat, reason, f"stopping {instance.name}: {why}", instance=instance)

    async def last_words(self, instance: Instance) -> str:
        """The end of a dead instance's output, if that is quick to get: its successor waits."""
        try:
            return await asyncio.wait_for(self.backend.last_output(instance), _LAST_WORDS_SECONDS)
        except TimeoutError:
            return ""

    def record(
        self,
        about: Key | SeatKey,
        reason: str,
        message: str,
        *,
        instance: Instance | None = None,
        hibernation: str | None = None,
        warning: bool = False,
    ) -> None:
        """Leave an event about a seat or, given a plain key, a pool."""
        seat = about if isinstance(about, SeatKey) else None
        key = about.function if isinstance(about, SeatKey) else about
        subject = f"{key} {json.dumps(seat.tenant, ensure_ascii=False)}" if seat else f"pool {key}"
        self._leave(
            subject,
            _event(
                key,
                reason,
                message,
                warning,
                pool=instance.pool.name if instance else None if seat else key.name,
                function=key.name if seat else None,
                tenant=seat.tenant if seat else None,
                instance=instance.name if instance else None,
                hibernation=hibernation,
            ),
        )

    def record_for(self, group: Group, reason: str, message: str, *, warning: bool = False) -> None:
        key = group.key
        self._leave(f"group {key}", _event(key, reason, message, warning, group=key.name))

    def _leave(self, subject: str, event: Event) -> None:
        self.store.record(event)
        level = logging.WARNING if event.type == "Warning" else logging.INFO
        log.log(level, "%s: %s", subject, event.message, extra={"event": event})
        for listener in self.on_event:
            listener(event)


def _event(key: Key, reason: str, message: str, warning: bool, **about: str | None) -> Event:
    kind = "Warning" if warning else "Normal"
    return Event(
        time=now(), type=kind, reason=reason, message=message, namespace=key.namespace, **about
    )
