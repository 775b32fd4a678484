"""The whole installation, in the types of the admin API."""

import time
from collections import Counter
from collections.abc import Collection

from hotseat.controller.activity.book import ActivityBook
from hotseat.controller.activity.diagnosis import diagnose
from hotseat.controller.mesh import Mesh
from hotseat.controller.world import World
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.model.overview import (
    Activity,
    ControllerReport,
    Finding,
    Overview,
    PoolLoad,
    RouterReport,
    Sample,
)

_ALONE = "local"  # The controller of one machine has no name.


class Outlook:
    """Asks no other process. Loads are as the routers last told them, a second ago at most."""

    def __init__(self, world: World, mesh: Mesh, book: ActivityBook) -> None:
        self._world = world
        self._mesh = mesh
        self._book = book

    def overview(self) -> Overview:
        world, routers = self._world, self.routers()
        pools = [self.pool_load(pool) for pool in world.pools]
        return Overview(
            pools=len(pools),
            functions=len(world.functions),
            groups=len(world.groups),
            seats=len(world.of_seat.groups()),
            warm=sum(pool.warm for pool in pools),
            claimed=sum(pool.claimed for pool in pools),
            in_flight=sum(router.in_flight for router in routers),
            queued=sum(router.queued for router in routers),
            controllers=len(self._controllers()),
            routers=len(routers),
        )

    def controllers(self) -> list[ControllerReport]:
        shares, portions = self._mesh.shares, self._mesh.shares.portions()
        return [
            ControllerReport(
                name=name or _ALONE,
                share=portions.get(name, 0),
                answering=name == shares.me,
                linked=name == shares.me or name in shares.linked,
                routers=len(self._mesh.roster.at(name)),
            )
            for name in self._controllers()
        ]

    def routers(self) -> list[RouterReport]:
        mesh, reports = self._mesh, []
        totals = self._book.routers_elsewhere | {mesh.shares.me: mesh.routers.requests()}
        for home in self._controllers():
            running, queued = Counter[str](), Counter[str]()
            for relayed in mesh.loads.heard_by(home):
                running[relayed.router] += sum(relayed.load.running.values())
                queued[relayed.router] += relayed.load.queued
            reports += [
                RouterReport(
                    name=name.removeprefix("router "),
                    controller=home or _ALONE,
                    requests=totals.get(home, {}).get(name, 0),
                    in_flight=running[name],
                    queued=queued[name],
                )
                for name in mesh.roster.at(home)
            ]
        return reports

    def pool_load(self, pool: Key) -> PoolLoad:
        world = self._world
        living = Counter(i.phase for i in world.in_pool[pool] if not i.ended and not i.claim)
        return PoolLoad(
            namespace=pool.namespace,
            name=pool.name,
            starting=living[Phase.STARTING],
            warm=living[Phase.WARM],
            claimed=sum(1 for i in world.in_pool[pool] if i.claim and not i.ended),
            waiting=self._book.strains.waiting.get(pool, 0),
            max_instances=world.pools[pool].spec.max_instances,
        )

    def activity(self, function: Key) -> Activity:
        window = self._book.window_of(function)
        tally, living = window.tally, [i for i in self._world.of_function[function] if not i.ended]
        return Activity(
            namespace=function.namespace,
            function=function.name,
            recent=window.total(self._book.since, time.time()),
            reuse=tally.reused / tally.answered if tally.answered else None,
            ends=tally.ends,
            seats=len({instance.seat for instance in living}),
            instances=len(living),
        )

    def history(self, function: Key | None) -> list[Sample]:
        window = self._book.window_of(function) if function else self._book.whole
        return window.samples(self._book.since, time.time())

    def findings(self) -> list[Finding]:
        return diagnose(self._world, self._mesh, self._book)

    def _controllers(self) -> Collection[str]:
        shares = self._mesh.shares
        return {shares.me, *shares.members, *shares.linked}
