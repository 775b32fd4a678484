"""The series of snapshots, hibernations and groups."""

from collections import Counter
from collections.abc import Iterator
from time import monotonic

from hotseat.controller.metrics import catalogue as m
from hotseat.controller.metrics.exposition import Sample
from hotseat.controller.world import World
from hotseat.model.groups import Group, GroupPhase, MemberPhase
from hotseat.model.hibernations import HibernationPhase
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.values import now


class SleepSeries:
    def __init__(self, world: World) -> None:
        self._measures = world.measures
        self._unsaved = world.tenures.index(lambda t: t.seat.function if t.problem else None)
        self._stopping = world.instances.index(_function_if_stopping_with_state)
        self._hibernations = world.hibernations.index(lambda h: h.status.phase)
        self._groups = world.groups.index(lambda group: group.status.phase)
        self._members: Counter[MemberPhase] = Counter()
        world.groups.listen(self._group_changed)

    def _group_changed(self, old: Group | None, new: Group | None) -> None:
        self._members.subtract(member.phase for member in (old.status.members if old else ()))
        self._members.update(member.phase for member in (new.status.members if new else ()))

    def samples(self) -> Iterator[Sample]:
        measures = self._measures
        for operation, transfers in (
            ("save", measures.saves),
            ("restore", measures.restores),
            ("conclude", measures.conclusions),
        ):
            yield m.SNAPSHOTS, (operation, "ok"), transfers.done
            yield m.SNAPSHOTS, (operation, "failed"), transfers.failed
            yield m.SNAPSHOT_DURATION, (operation,), transfers.seconds.spread()
            yield m.SNAPSHOT_BYTES, (operation,), transfers.workspace_bytes
        yield m.SNAPSHOT_SENT, (), measures.sent_bytes
        for function in self._unsaved.groups():
            yield m.UNSAVED, function, self._unsaved.count(function)
        for function, seconds in self._longest_hibernations().items():
            yield m.HIBERNATING, function, seconds
        for hibernation_phase in HibernationPhase:
            yield m.HIBERNATIONS, (hibernation_phase,), self._hibernations.count(hibernation_phase)
        for group_phase in GroupPhase:
            yield m.GROUPS, (group_phase,), self._groups.count(group_phase)
        for member_phase in MemberPhase:
            yield m.GROUP_MEMBERS, (member_phase,), self._members[member_phase]

    def _longest_hibernations(self) -> dict[Key, float]:
        longest = {
            function: max(0, (now() - min(i.since for i in stopping)).total_seconds())
            for function in self._stopping.groups()
            if (stopping := self._stopping[function])
        }
        for transfers in (self._measures.saves, self._measures.conclusions):
            for function, since in transfers.under_way.values():
                longest[function] = max(longest.get(function, 0), monotonic() - since)
        return longest


def _function_if_stopping_with_state(instance: Instance) -> Key | None:
    claim = instance.claim if instance.phase is Phase.DRAINING else None
    return claim.seat.function if claim and claim.epoch else None
