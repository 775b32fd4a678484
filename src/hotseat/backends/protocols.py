"""What a backend must do. Nothing above this knows which backend it has.

Every write is conditional, and its answer is in the cache before the call returns.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Protocol, TypeVar

from hotseat.model.errors import HotseatError
from hotseat.model.instances import Claim, Instance, Phase, Usage
from hotseat.model.keys import Key
from hotseat.model.members import Member
from hotseat.model.reports import Event, LogLine
from hotseat.model.resources import EnvSource, Function, Pool, PoolVersion, Resource
from hotseat.reconcile.cache import Cache

R = TypeVar("R", Pool, Function)


class Conflict(HotseatError):
    """What was written to has changed or gone since it was read."""


class Store(Protocol):
    """Declared resources, and what has happened to them."""

    def watch(self, kind: type[R]) -> Cache[Key, R]:
        """All resources of a kind, complete and kept up to date."""

    def problems(self) -> Mapping[str, str]:
        """The namespaces that should be in the caches and are not yet, each with why."""

    async def write(self, resources: Sequence[Resource]) -> None:
        """Store specs, labels and annotations; a status is left as it is.

        A resource without a `resource_version` must not exist, and one with must still have it.
        `generation` rises when the spec changes. Raises Conflict.
        """

    async def write_status(self, resource: Resource) -> None:
        """Store only the status, if the resource still has its version. Raises Conflict."""

    async def delete(self, resource: Resource) -> None:
        """Remove a resource, unless it has been made anew under its name. Raises Conflict."""

    def record(self, event: Event) -> None:
        """Keep an event, at best effort and within a bound."""

    async def events(self) -> list[tuple[int, Event]]:
        """The events still kept, oldest first, each after a number that only rises."""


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
