"""A group's next steps, and the status that says where it stands.

The status is all that is remembered of a group, so a step for a member is taken only once that
member is in it. A member that the spec no longer names stays there until it has gone.
"""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from hotseat.decisions import members
from hotseat.decisions.conditions import Verdict, conditions
from hotseat.decisions.members import Next, Sight, Step
from hotseat.model.groups import (
    MAIN,
    ForkState,
    Group,
    GroupPhase,
    GroupStatus,
    MemberPhase,
    MemberStatus,
    Role,
    SnapshotPolicy,
)
from hotseat.model.keys import SeatKey

MAX_STEPS = 8

_SETTLED = (MemberPhase.READY, MemberPhase.HELD, MemberPhase.SET_ASIDE)
_RESTED = (GroupPhase.SUSPENDING, GroupPhase.SUSPENDED, GroupPhase.WAKING)


class Plan(NamedTuple):
    status: GroupStatus
    steps: dict[SeatKey, Step]
    due: datetime | None = None


def concerned(group: Group) -> dict[SeatKey, MemberStatus]:
    """The declared members, the main agent first, and then those that are yet to leave."""
    recorded = group.recorded
    declared = {
        seat: recorded.get(seat)
        or MemberStatus(name=name, role=role, function=seat.function.name, tenant=seat.tenant)
        for name, role, seat in group.members
    }
    return declared | recorded


def plan(
    group: Group, sights: Mapping[SeatKey, Sight], now: datetime, *, copied_by: str = ""
) -> Plan:
    """While it is `copied_by` another group, its members with state are not woken."""
    deleting = group.metadata.deletion_timestamp is not None
    declared = set() if deleting else {member.seat for member in group.members}
    status = group.status
    this_round = status.observed_generation == group.metadata.generation
    nexts: dict[SeatKey, Next] = {}
    waits_for, main_runs = "", sights[group.seat(group.spec.agent.function, MAIN)].running
    for seat, member in concerned(group).items():
        sight = sights[seat]
        if seat not in declared:
            nexts[seat] = members.leaving(member, sight, keeps_state=_outlives(group, member))
        elif group.spec.suspend and main_runs and sight.instance and member.outlasts_main:
            nexts[seat] = Next(member)
        elif group.spec.suspend:
            nexts[seat] = members.asleep(member, sight, this_round=this_round)
        else:
            pause = f"{copied_by} is copying it" if copied_by and sight.stateful else ""
            nexts[seat] = members.awake(member, sight, now, waits_for=pause or waits_for)
            main = nexts[seat].status
            if main and main.role is Role.MAIN and main.phase not in _SETTLED:
                waits_for = "the main agent is not ready"
    shown = tuple(each.status for each in nexts.values() if each.status)
    if deleting:
        phase, verdict = GroupPhase.DELETING, _waiting("Deleting", shown)
    elif group.spec.suspend:
        phase, verdict = _of_the_suspended(shown)
    elif copied_by:
        phase, verdict = GroupPhase.SUSPENDING, Verdict(False, "Forking", f"for {copied_by}")
    else:
        crowded = any(s.crowded and s.busy and not s.instance for s in sights.values())
        phase, verdict = _of_the_awake(shown, status.phase, crowded=crowded)
    return Plan(
        status_of(group, phase, verdict, now, members=shown),
        _within_bound(nexts, sights),
        min((each.due for each in nexts.values() if each.due), default=None),
    )


def unconfirmed(group: Group, member: MemberStatus, now: datetime) -> GroupStatus:
    """The status of a suspended group, while this member's snapshot is being replaced."""
    pending = replace(member, phase=MemberPhase.HIBERNATING, snapshot=None)
    shown = tuple(pending if each is member else each for each in group.status.members)
    status = status_of(group, *_of_the_suspended(shown), now, members=shown)
    return replace(status, observed_generation=group.status.observed_generation)


def status_of(
    group: Group,
    phase: GroupPhase,
    verdict: Verdict,
    now: datetime,
    *,
    members: tuple[MemberStatus, ...] = (),
) -> GroupStatus:
    return replace(
        group.status,
        observed_generation=group.metadata.generation,
        conditions=conditions({"Ready": verdict}, group.status.conditions, now),
        phase=phase,
        ready=sum(member.phase is MemberPhase.READY for member in members),
        members=members,
    )


def _within_bound(
    nexts: Mapping[SeatKey, Next], sights: Mapping[SeatKey, Sight]
) -> dict[SeatKey, Step]:
    """Those that wait for a full pool are counted apart, and nobody holds up the main agent."""
    steps = {}
    under_way = Counter(bool(sight.crowded) for sight in sights.values() if sight.busy)
    for seat, (member, step, _) in nexts.items():
        crowded = bool(sights[seat].crowded)
        taken = under_way.total() if crowded else under_way[False]
        if member and step and (taken < MAX_STEPS or member.role is Role.MAIN):
            steps[seat] = step
            under_way[crowded] += 1
    return steps


def _outlives(group: Group, member: MemberStatus) -> bool:
    """Half a copy is of no use, whatever the policy."""
    if group.source and group.status.fork in (ForkState.COPYING, ForkState.FAILED):
        return False
    # Its function has changed, perhaps by a slip.
    if not group.metadata.deletion_timestamp and any(m.name == member.name for m in group.members):
        return True
    policy = group.spec.snapshot_policy
    if policy is SnapshotPolicy.MAIN_ONLY:
        return member.role is Role.MAIN
    return policy is SnapshotPolicy.ALWAYS


def _of_the_suspended(shown: tuple[MemberStatus, ...]) -> tuple[GroupPhase, Verdict]:
    left = tuple(m for m in shown if m.phase is not MemberPhase.HIBERNATED)
    if not left:
        return GroupPhase.SUSPENDED, Verdict(True, "Suspended")
    if all(member.phase is MemberPhase.FAILED for member in left):
        return GroupPhase.FAILED, _waiting("WorkspaceLost", left)
    troubled = any(member.message for member in left)
    return GroupPhase.SUSPENDING, _waiting("SnapshotFailed" if troubled else "Suspending", left)


def _of_the_awake(
    shown: tuple[MemberStatus, ...], before: GroupPhase, *, crowded: bool
) -> tuple[GroupPhase, Verdict]:
    main, left = shown[0], tuple(m for m in shown if m.phase not in _SETTLED)
    if main.phase is MemberPhase.FAILED:
        return GroupPhase.FAILED, _waiting("MainFailed", (main,))
    if not left:
        if aside := tuple(m for m in shown if m.phase is MemberPhase.SET_ASIDE):
            return GroupPhase.RUNNING, _waiting("MemberSetAside", aside)
        held = [member.name for member in shown if member.phase is MemberPhase.HELD]
        return GroupPhase.RUNNING, Verdict(True, "Running", f"held: {_some(held)}" if held else "")
    if before in _RESTED:
        phase = GroupPhase.WAKING
    else:
        phase = GroupPhase.SCALING if main.phase in _SETTLED else GroupPhase.PENDING
    return phase, _waiting("WaitingForCapacity" if crowded else phase.value, left)


def _waiting(reason: str, left: tuple[MemberStatus, ...]) -> Verdict:
    """Names the members, and gives the first cause that one of them has."""
    cause = next((f"{member.name}: {member.message}" for member in left if member.message), "")
    if cause and len(left) == 1:
        return Verdict(False, reason, cause)
    names = _some([member.name for member in left])
    return Verdict(False, reason, "; ".join(filter(None, (names, cause))))


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
