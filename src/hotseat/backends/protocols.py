"""What a backend must do. Nothing above this knows which backend it has.

Every write is conditional, and its answer is in the cache before the call returns.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from hotseat.model.errors import HotseatError
from hotseat.model.functions import EnvSource, Function
from hotseat.model.groups import Group
from hotseat.model.hibernations import Hibernation
from hotseat.model.instances import Claim, Instance, Phase, Usage
from hotseat.model.keys import Key, SeatKey
from hotseat.model.members import Member
from hotseat.model.pools import Pool, PoolVersion
from hotseat.model.reports import Event, LogLine
from hotseat.model.resources import Resource
from hotseat.model.tenures import Tenure
from hotseat.reconcile.cache import Cache
from hotseat.reconcile.histogram import Spread

R = TypeVar("R", Pool, Function, Hibernation, Group)


class Conflict(HotseatError):
    """What was written to has changed or gone since it was read."""


class Watches(NamedTuple):
    """All that follow one kind of object. `broken` counts those that are failing."""

    lags: Spread
    behind_seconds: float
    broken: int


class Vitals(NamedTuple):
    """`watches` are by resource, and `calls` by verb, resource and HTTP status."""

    watches: Mapping[str, Watches]
    calls: Mapping[tuple[str, str, int], int]


class Store(Protocol):
    """Declared resources, what has happened to them, and what controllers must not forget."""

    def watch(self, kind: type[R]) -> Cache[Key, R]:
        """All resources of a kind, complete and kept up to date. A deleted one stays, with a
        `deletion_timestamp`, for as long as it has Hotseat's own finalizer."""

    def problems(self) -> Mapping[str, str]:
        """The namespaces that should be in the caches and are not yet, each with why."""

    def vitals(self) -> Vitals:
        """How the whole backend fares with its server. Empty if it has none."""

    async def write(self, resources: Sequence[Resource]) -> None:
        """Store specs, labels and annotations; a status and finalizers are left as they are.

        A resource without a `resource_version` must not exist, and one with must still have it.
        `generation` rises when the spec changes. Raises Conflict, also for one that is being
        deleted, and InvalidInput.
        """

    async def write_status(self, resource: Resource) -> None:
        """Store only the status, if the resource still has its version. Raises Conflict."""

    async def delete(self, resource: Resource) -> None:
        """Remove a resource, unless it has been made anew under its name. Raises Conflict.

        One with a finalizer is only marked, which raises its `generation`.
        """

    async def set_finalizer(self, resource: Resource, present: bool) -> None:
        """Add or remove Hotseat's own, whatever the resource's version. A deleted resource goes
        with its last one. Adding to one that is deleted, or made anew, raises Conflict."""

    def tenures(self) -> Cache[SeatKey, Tenure]:
        """Those of all awake stateful seats; complete for each namespace without a problem."""

    async def put_tenure(self, tenure: Tenure) -> Tenure:
        """Store it, and return it with a `version` that no tenure of this seat has had.

        Without a `version` it must not exist, and with one it must still have it. Raises Conflict.
        """

    async def drop_tenure(self, tenure: Tenure) -> None:
        """Remove it, if there is one. Raises Conflict if that has another version."""

    async def read_tenure(self, seat: SeatKey) -> Tenure | None:
        """From the source, not the cache. Raises HotseatError for one that cannot be read."""

    async def recall(self, name: str) -> str | None:
        """A fact of this installation, from the source."""

    async def remember(self, name: str, value: str, *, replacing: str | None) -> None:
        """Store a fact, if `recall` would give `replacing`. Raises Conflict."""

    def record(self, event: Event) -> None:
        """Keep an event, at best effort and within a bound."""

    async def events(self, seat: SeatKey | None = None) -> list[tuple[int, Event]]:
        """The events still kept, oldest first, each after a number that only rises.

        With a seat, those of others may be left out.
        """


class Instances(Protocol):
    """Running servers."""

    def watch(self) -> Cache[Key, Instance]:
        """All instances, complete and kept up to date."""

    async def create(self, pool: Key, version: PoolVersion) -> Instance:
        """Add a Starting instance, which later turns Warm or ends. Raises StartFailed."""

    async def claim(self, instance: Instance, claim: Claim) -> Instance:
        """Bind a living Warm instance to a seat. Of rivals one wins; the rest get Conflict."""

    async def advance(self, instance: Instance, phase: Phase) -> Instance:
        """Move to Serving or Draining, if still in the phase that was read. Raises Conflict."""

    async def open_gate(self, instance: Instance) -> Instance:
        """Give a claimed instance a `gate`, unless it has one. Raises StartFailed or Conflict."""

    async def is_gone(self, instance: Key, uid: str) -> bool:
        """Whether it is known, from the source and not the cache, that this no longer exists."""

    async def release(self, instance: Instance) -> None:
        """Stop an instance and forget it. Only then may another be given its address."""

    async def prune(self, pool: Key, keep: Collection[str]) -> None:
        """Free whatever was set up for the pool's revisions, other than these."""

    async def read_env(self, namespace: str, sources: Sequence[EnvSource]) -> dict[str, str]:
        """The variables that these sources hold now. Raises StartFailed."""

    async def last_output(self, instance: Instance) -> str:
        """The end of what an instance has printed."""

    def logs(
        self, function: Key, tenant: str | None, *, follow: bool
    ) -> AsyncIterator[list[LogLine]]:
        """What a function's instances, living and gone, have printed. While following, an empty
        batch comes now and then, so that the reader can notice that nobody listens."""


class Meter(Protocol):
    """What instances consume."""

    period_seconds: float  # asking more often would tell nothing new

    async def read(self, instances: Sequence[Instance]) -> Mapping[Key, Usage]:
        """Current readings, within a bounded time. An instance that has none is left out."""

    def problem(self) -> str:
        """Why readings are missing, with the cure; empty while they come."""


class Members(Protocol):
    """The controllers that share the work."""

    def watch(self) -> Cache[str, Member]:
        """Those that are present, by name. One that stops renewing drops out by itself."""

    def in_touch(self) -> bool:
        """Whether the last try at staying present succeeded."""

    async def join(self, member: Member) -> None:
        """Be present, from now until `leave`."""

    async def leave(self) -> None:
        """Drop out at once."""
