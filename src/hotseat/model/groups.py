"""The Group resource."""

import enum
from datetime import datetime
from typing import Annotated, NamedTuple

from msgspec import Meta

from hotseat.model.declared import AnyResource, Condition, Name, Value, doc
from hotseat.model.keys import Key, SeatKey

MAIN = "main"
# Each has a line in the status, and that must fit into one object of a cluster.
MAX_REPLICAS = 500
MAX_TOOLBOXES = 100


class SnapshotPolicy(enum.StrEnum):
    ALWAYS = "always"
    MAIN_ONLY = "main-only"
    NEVER = "never"


class Role(enum.StrEnum):
    MAIN = "main"
    AGENT = "agent"
    TOOLBOX = "toolbox"


class GroupPhase(enum.StrEnum):
    PENDING = "Pending"
    SCALING = "Scaling"
    RUNNING = "Running"
    SUSPENDING = "Suspending"
    SUSPENDED = "Suspended"
    WAKING = "Waking"
    FAILED = "Failed"
    DELETING = "Deleting"


class MemberPhase(enum.StrEnum):
    PENDING = "Pending"
    STARTING = "Starting"
    READY = "Ready"
    HELD = "Held"
    HIBERNATING = "Hibernating"
    HIBERNATED = "Hibernated"
    FAILED = "Failed"
    SET_ASIDE = "SetAside"
    LEAVING = "Leaving"


class ForkState(enum.StrEnum):
    """From `Copying` on, whatever state the members have is this group's own."""

    REFUSED = "Refused"
    COPYING = "Copying"
    FAILED = "Failed"
    DONE = "Done"


class GroupMember(NamedTuple):
    name: str
    role: Role
    seat: SeatKey


class Agents(Value, frozen=True, kw_only=True):
    function: Annotated[Name, doc("Of the main agent and the sub-agents, in the same namespace.")]
    replicas: Annotated[
        int, Meta(ge=0, le=MAX_REPLICAS), doc("Sub-agents, besides the main one.")
    ] = 0


class Toolbox(Value, frozen=True, kw_only=True):
    name: Annotated[Name, doc("Its tenant is `GROUP/NAME`.")]
    function: Annotated[Name, doc("A function in the same namespace.")]


class GroupSpec(Value, frozen=True, kw_only=True):
    agent: Agents
    toolboxes: tuple[Toolbox, ...] = ()
    suspend: Annotated[bool, doc("Hibernate every member. Requests get 503 `held`.")] = False
    snapshot_policy: Annotated[
        SnapshotPolicy, doc("Whose snapshots outlive the group, or their place in it.")
    ] = SnapshotPolicy.ALWAYS
    fork_of: Annotated[
        Name | None, doc("Begin as a copy of that group. It counts only for a new group.")
    ] = None


class MemberStatus(Value, frozen=True, kw_only=True):
    name: str
    role: Role
    function: str
    tenant: str
    phase: MemberPhase = MemberPhase.PENDING
    message: str = ""
    instance: str | None = None
    snapshot: Annotated[str | None, doc("The tag that this suspension has confirmed.")] = None
    forked: Annotated[bool, doc("A sub-agent has its state, and may start.")] = False
    failures: int = 0
    failed_at: datetime | None = None
    failed_under: Annotated[str, doc("Stands for the specs that the failures count for.")] = ""

    @property
    def outlasts_main(self) -> bool:
        """In a suspension it serves for as long as the main agent, which may call it, runs."""
        return self.role is not Role.MAIN and self.phase is MemberPhase.READY


class GroupStatus(Value, frozen=True, kw_only=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    phase: GroupPhase = GroupPhase.PENDING
    ready: Annotated[int, doc("Members that serve.")] = 0
    members: tuple[MemberStatus, ...] = ()
    fork: Annotated[ForkState | None, doc("How far `forkOf` has come.")] = None


class Group(AnyResource, frozen=True, kw_only=True, tag=True):
    """A main agent, its sub-agents and its toolboxes, kept and suspended together."""

    plural = "groups"

    spec: GroupSpec
    status: GroupStatus = GroupStatus()

    def seat(self, function: str, member: str) -> SeatKey:
        return SeatKey(Key(self.metadata.namespace, function), f"{self.metadata.name}/{member}")

    @property
    def members(self) -> list[GroupMember]:
        """As declared, the main agent first."""
        agents = self.spec.agent
        named = [
            (MAIN, Role.MAIN, agents.function),
            *((f"agent-{n + 1}", Role.AGENT, agents.function) for n in range(agents.replicas)),
            *((box.name, Role.TOOLBOX, box.function) for box in self.spec.toolboxes),
        ]
        return [GroupMember(name, role, self.seat(of, name)) for name, role, of in named]

    @property
    def recorded(self) -> dict[SeatKey, MemberStatus]:
        return {self.seat(m.function, m.name): m for m in self.status.members}

    @property
    def source(self) -> Key | None:
        """The group that it is to be a copy of, until it is one."""
        status = self.status
        unfinished = not status.members if status.fork is None else status.fork != ForkState.DONE
        origin = self.spec.fork_of
        return Key(self.metadata.namespace, origin) if origin and unfinished else None


def group_of(seat: SeatKey) -> Key | None:
    """The only group that this seat could be a member of."""
    name, slash, _ = seat.tenant.partition("/")
    return Key(seat.function.namespace, name) if slash else None
