"""What the caches say of a group's members. Nothing here waits or writes."""

import functools
from collections.abc import Iterable
from time import monotonic

from hotseat.controller.groups.errands import Errands
from hotseat.controller.world import World, oldest
from hotseat.decisions.members import Sight
from hotseat.model.functions import Function
from hotseat.model.groups import Group
from hotseat.model.hibernations import Desire, Hibernation
from hotseat.model.instances import Phase
from hotseat.model.keys import SeatKey
from hotseat.model.pools import Pool


class Lookout:
    """For one reconcile. It looks up the Hibernations at most once, and only for the missing."""

    def __init__(self, world: World, group: Group, errands: Errands) -> None:
        self._world = world
        self._key = group.key
        self._errands = errands

    def see(self, group: Group, seats: Iterable[SeatKey]) -> dict[SeatKey, Sight]:
        return {seat: self._see(group, seat) for seat in seats}

    def _see(self, group: Group, seat: SeatKey) -> Sight:
        world, errands = self._world, self._errands
        function = world.functions.get(seat.function)
        pool = world.pools.get(function.pool) if function else None
        serving = sorted(instance.name for instance in world.serving(seat))
        missing = not serving and world.roll.keeps_awake(seat)
        trouble, backoff = errands.troubles.get(seat, ("", None))
        has_tenure = seat in world.tenures
        return Sight(
            instance=serving[0] if serving else None,
            running=bool(world.of_seat.count(seat)),
            unsaved=has_tenure,
            stateful=has_tenure or bool(function and function.spec.stateful),
            specs=".".join(str(r.metadata.generation if r else 0) for r in (group, function, pool)),
            unusable=_unusable(seat, function, pool) if missing else "",
            held_by=self._holders.get(seat, "") if missing else "",
            crowded=pool.title if pool and missing and self._waits_for_room(seat, pool) else "",
            busy=errands.running[seat][0] if seat in errands.running else None,
            trouble=trouble,
            resting=backoff is not None and backoff.until > monotonic(),
            news=errands.news.get(seat),
        )

    @functools.cached_property
    def _holders(self) -> dict[SeatKey, str]:
        by_seat: dict[SeatKey, list[Hibernation]] = {}
        for hibernation in self._world.hibernations_of_group[self._key]:
            by_seat.setdefault(hibernation.seat, []).append(hibernation)
        rulings = map(oldest, by_seat.values())
        return {h.seat: h.title for h in rulings if h and h.spec.desire is Desire.HIBERNATE}

    def _waits_for_room(self, seat: SeatKey, pool: Pool) -> bool:
        world = self._world
        taken = sum(world.in_phase.count((pool.key, p)) for p in (Phase.CLAIMED, Phase.SERVING))
        return taken >= pool.spec.max_instances and not world.of_seat.count(seat)


def _unusable(seat: SeatKey, function: Function | None, pool: Pool | None) -> str:
    if function is None:
        return f'there is no function "{seat.function}"; apply it, or correct the group'
    if pool is None:
        return f'there is no pool "{function.pool}"; apply it, or correct {function.title}'
    if function.spec.oneshot:
        return f"{function.title} is oneshot, and keeps no instance; name another"
    if not function.spec.tenants.admits(seat.tenant):
        return f"its tenant does not match the tenants.pattern of {function.title}; widen that"
    return ""
