"""The work of a full pool's owner: taking instances back for the claims that wait.

A recalled instance gets no new requests. Its seat's owner retires it once the running ones have
ended, so none is cut; and if nobody needs its place by then, it simply serves again.
"""

import math
from collections.abc import Iterator
from datetime import timedelta
from time import monotonic

from hotseat.controller.mesh import Mesh
from hotseat.controller.pools import Pools
from hotseat.controller.seat_book import SeatBook
from hotseat.controller.world import World
from hotseat.decisions import sharing
from hotseat.decisions.sharing import Ground, Holding, Recall
from hotseat.model.groups import MAIN
from hotseat.model.instances import Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.values import now

_LOOK_AGAIN_SECONDS = 0.1
_LOOK_AT_DRAINS_SECONDS = 1
# One that has not gone by then may be on a dead node, and nobody should wait for its place.
_SLOW_DRAIN = timedelta(seconds=10)
_SHORTEST_TURN_SECONDS = 0.25
# A stream may never end, and its seat's other requests wait while the instance is recalled.
_STREAM_PATIENCE_SECONDS = 10
_STUBBORN_SECONDS = 60


class Evictor:
    def __init__(self, world: World, pools: Pools, mesh: Mesh, book: SeatBook) -> None:
        self._world = world
        self._pools = pools
        self._mesh = mesh
        self._book = book
        self._recalled_at: dict[Key, dict[str, float]] = {}
        self._gave_up_at: dict[Key, float] = {}  # by instance
        self._queue = world.work_queue("full pool", self._reconcile)

    def start(self) -> None:
        self._mesh.wants.on_change.append(lambda pool, _: self._look_at(pool))
        self._pools.on_wait.append(self._look_at)
        self._world.instances.listen(
            lambda old, new: None if new or not old else self._forget(old.key)
        )

    async def close(self) -> None:
        await self._queue.close()

    def _forget(self, instance: Key) -> None:
        self._gave_up_at.pop(instance, None)

    def _look_at(self, pool: Key) -> None:
        if pool in self._recalled_at or self._unplaced(pool):
            self._queue.add(pool)
        elif self._mesh.wants.at(pool) and self._pools.full(pool):
            self._queue.add_after(pool, _LOOK_AT_DRAINS_SECONDS)

    async def _reconcile(self, pool: Key) -> None:
        if self._unplaced(pool):
            await self._mesh.refresh()
        ranks = self._unplaced(pool)
        # Missing information is not idleness.
        holdings = list(self._holdings(pool)) if ranks and self._mesh.informed else []
        recalls = {r.holding.name: r for r in sharing.recalls(ranks, holdings)}
        before = self._recalled_at.pop(pool, {})
        if recalls:
            self._recalled_at[pool] = {name: before.get(name, monotonic()) for name in recalls}
        said = self._mesh.recalls.at(pool).get(self._mesh.shares.me, {})
        whys = {name: said.get(name) or _why(pool, recall) for name, recall in recalls.items()}
        self._mesh.recalls.post(pool, whys)
        if ranks:
            self._queue.add_after(pool, _LOOK_AGAIN_SECONDS)
        else:
            self._look_at(pool)

    def _unplaced(self, pool: Key) -> list[int]:
        """The ranks of the claims that will get no instance unless a seat gives one up."""
        wants = self._mesh.wants.at(pool).values()
        if not wants or not self._mesh.shares.owns(pool):
            return []
        draining = self._world.in_phase[pool, Phase.DRAINING]
        lately = now() - _SLOW_DRAIN
        coming = sum(i.since > lately and not self._mesh.loads.streaming(i) for i in draining)
        places = max(0, self._pools.places(pool) + coming)
        if sum(count for by_rank in wants for count in by_rank.values()) <= places:
            return []
        ranks = sorted(r for by_rank in wants for r, count in by_rank.items() for _ in range(count))
        return [rank for rank in ranks[places:] if rank < sharing.SPARE]

    def _holdings(self, pool: Key) -> Iterator[Holding]:
        loads, recalled_at = self._mesh.loads, self._recalled_at.get(pool, {})
        turn_seconds = max(_SHORTEST_TURN_SECONDS, self._pools.start_seconds(pool))
        moment, time = monotonic(), now()
        for instance in self._world.in_phase[pool, Phase.SERVING]:
            seat = instance.seat and self._book.get(instance.seat)
            if seat is None or instance.ended or instance.ticket:
                continue
            if (tenure := self._world.tenures.get(seat.key)) and tenure.problem:
                continue  # It cannot be saved, so it cannot go.
            if self._is_kept_by_group(seat.key, pool):
                continue  # Its group would wake it again at once.
            streaming, age = loads.streaming(instance), (time - instance.since).total_seconds()
            waited = moment - recalled_at.get(instance.name, moment)
            if streaming and waited > _STREAM_PATIENCE_SECONDS:
                self._gave_up_at[instance.key] = moment
            gave_up_at = self._gave_up_at.get(instance.key, -math.inf)
            yield Holding(
                name=instance.name,
                seat=seat.key,
                idle_seconds=0 if loads.busy(seat.key) else moment - seat.used_at,
                running=loads.running(instance),
                streaming=streaming,
                age_seconds=age,
                had_turn=age >= turn_seconds,
                recalled=instance.name in recalled_at,
                stubborn=streaming and moment < gave_up_at + _STUBBORN_SECONDS,
            )

    def _is_kept_by_group(self, seat: SeatKey, pool: Key) -> bool:
        """A member's last instance, unless its own main agent needs the place."""
        world, found = self._world, self._world.roll.find(seat)
        if not found or not world.roll.keeps_awake(seat) or len(world.serving(seat)) > 1:
            return False
        main = found[0].seat(found[0].spec.agent.function, MAIN)
        function = world.functions.get(main.function)
        lacks_place = not world.of_seat.count(main) and not world.hold_on(main)
        return not (lacks_place and function and function.pool == pool)


def _why(pool: Key, recall: Recall) -> str:
    ground = {
        Ground.IDLE: f"this seat has been idle longest ({recall.holding.idle_seconds:.1f} s)",
        Ground.HOLDS_MOST: f"this seat holds most of it ({recall.held} instances)",
        Ground.TURN: f"this seat has had its turn ({recall.holding.age_seconds:.1f} s)",
    }
    return f'pool "{pool}" is at maxInstances, another tenant waits, and {ground[recall.ground]}'
