"""What the groups mean for single seats. Every controller reads it from the resources."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from hotseat.model.groups import ForkState, Group, Role, group_of
from hotseat.model.keys import Key, SeatKey
from hotseat.reconcile.cache import Cache


class Standing(enum.Enum):
    AWAKE = "awake"
    UNBORN = "to be forked from the main agent"
    COPIED = "to be copied from another group"
    HELD = "held"


class Place(NamedTuple):
    name: str
    role: Role
    standing: Standing


class Roll:
    """`on_change` hears of each seat for which an answer may have changed."""

    def __init__(self, groups: Cache[Key, Group]) -> None:
        self.on_change: list[Callable[[SeatKey], None]] = []
        self._groups = groups
        self._copies = groups.index(_being_copied)
        self._places: dict[Key, dict[SeatKey, Place]] = {}
        groups.listen(self._changed)

    def find(self, seat: SeatKey) -> tuple[Group, Place] | None:
        key = group_of(seat) if self._places else None
        place = self._places.get(key, {}).get(seat) if key else None
        return (self._groups[key], place) if key and place else None

    def holder(self, seat: SeatKey) -> Group | None:
        """The group that wants this seat to have no instance, and its requests refused."""
        found = self.find(seat)
        return found[0] if found and found[1].standing is Standing.HELD else None

    def keeps_awake(self, seat: SeatKey) -> bool:
        found = self.find(seat)
        return found is not None and found[1].standing in (Standing.AWAKE, Standing.UNBORN)

    def bar(self, seat: SeatKey) -> str:
        """Why a stateful seat's requests must wait before it may start, if they must."""
        found = self.find(seat)
        if found is None:
            return ""
        group, place = found
        if place.standing in (Standing.UNBORN, Standing.COPIED):
            return f'it is yet {place.standing.value}; see "hotseat describe group {group.key}"'
        copy = self.copier(group.key)
        return f"{copy.title} is copying its group" if copy else ""

    def copier(self, group: Key) -> Group | None:
        return self._copies[group][0] if self._copies.count(group) else None

    def _changed(self, old: Group | None, new: Group | None) -> None:
        group = new or old
        assert group is not None
        before = self._places.pop(group.key, {})
        after = _places(new) if new else {}
        if after:
            self._places[group.key] = after
        seats = {seat for seat in before | after if before.get(seat) != after.get(seat)}
        for source in {_being_copied(old)} ^ {_being_copied(new)}:
            seats.update(self._places.get(source, ()) if source else ())
        for seat in seats:
            for listener in self.on_change:
                listener(seat)


def _being_copied(group: Group | None) -> Key | None:
    if group and group.status.fork is ForkState.COPYING and not group.metadata.deletion_timestamp:
        return group.source
    return None


def _places(group: Group) -> dict[SeatKey, Place]:
    recorded, fork = group.recorded, group.status.fork
    places = {seat: Place(m.name, m.role, Standing.HELD) for seat, m in recorded.items()}
    deleting = group.metadata.deletion_timestamp is not None
    if group.source and (fork is ForkState.REFUSED or (fork is None and deleting)):
        return {}
    for name, role, seat in group.members:
        suspended = group.spec.suspend and not (seat in recorded and recorded[seat].outlasts_main)
        if deleting or suspended or (group.source and fork is ForkState.FAILED):
            standing = Standing.HELD
        elif role is Role.AGENT and not (seat in recorded and recorded[seat].forked):
            standing = Standing.UNBORN
        else:
            standing = Standing.AWAKE
        # Until it is known that they have no state, these seats may be somebody else's.
        if group.source and fork is not ForkState.FAILED and not deleting:
            standing = Standing.COPIED
        places[seat] = Place(name, role, standing)
    return places
