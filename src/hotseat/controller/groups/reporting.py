"""A group's events, told from the difference between two of its statuses."""

from collections.abc import Sequence

from hotseat.controller.world import World
from hotseat.model.groups import (
    ForkState,
    Group,
    GroupPhase,
    GroupStatus,
    MemberPhase,
    MemberStatus,
)


def changes(world: World, group: Group, status: GroupStatus) -> None:
    before = group.recorded
    for member in status.members:
        old = before.pop(group.seat(member.function, member.name), None)
        _of_member(world, group, old, member)
    for gone in before.values():
        world.record_for(group, "MemberRemoved", f"{gone.name} has left")
    if status.fork is ForkState.DONE and group.status.fork is not ForkState.DONE:
        world.record_for(group, "Forked", f'it begins as a copy of "{group.source}"')
    if status.phase is not group.status.phase:
        message = f"it is {status.phase}: {status.conditions[0].message}".removesuffix(": ")
        failed = status.phase is GroupPhase.FAILED
        world.record_for(group, f"Group{status.phase}", message, warning=failed)


def deleted(world: World, group: Group, left: Sequence[MemberStatus]) -> None:
    if left:
        names = ", ".join(member.name for member in left[:10])
        message = (
            f"it goes, but {names} stay as ordinary seats: {left[0].message}; "
            'use "hotseat delete seat"'
        )
        world.record_for(group, "MembersKept", message, warning=True)
    world.record_for(group, "GroupDeleted", f"snapshotPolicy was {group.spec.snapshot_policy}")


def _of_member(world: World, group: Group, old: MemberStatus | None, new: MemberStatus) -> None:
    if new.failed_at and new.failed_at != (old and old.failed_at):
        message = f"failure {new.failures} of {new.name}: {new.message}".removesuffix(": ")
        world.record_for(group, "MemberFailed", message, warning=True)
    if new.phase is MemberPhase.SET_ASIDE and not (old and old.phase is new.phase):
        message = f"{new.name} is not rebuilt until its group, function or pool changes"
        world.record_for(group, "MemberSetAside", message, warning=True)
    if old is None and new.instance:
        message = f"{new.name} was awake already, and learns of its group at its next start"
        world.record_for(group, "MemberAdopted", message)
