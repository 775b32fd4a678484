"""Adds up what the routers and controllers count, so that each replica knows the whole."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator

from hotseat.controller.activity.strains import Strains
from hotseat.controller.activity.turnover import Turnover
from hotseat.controller.activity.windows import Window
from hotseat.controller.mesh import Mesh
from hotseat.controller.peers import Peer
from hotseat.controller.world import World
from hotseat.decisions.findings import WINDOW_SECONDS
from hotseat.model.functions import Function
from hotseat.model.instances import Phase
from hotseat.model.keys import Key
from hotseat.reconcile.tasks import Tasks
from hotseat.wire.gossip import Decision, Gossip, Pulse
from hotseat.wire.tallies import NOTHING, Tally

_STEP_SECONDS = 5
_STEPS = 720
_FUNCTION_STEP_SECONDS = 30
_FUNCTIONS_AT_ONCE = 200


class ActivityBook:
    """`own` is what this controller and its routers have counted. The windows hold all
    controllers' counts, from when this one started and for as long as it reaches them."""

    def __init__(self, world: World, mesh: Mesh) -> None:
        self.since = time.time()
        self.own: dict[Key, Tally] = {}
        self.whole = Window(_STEP_SECONDS, _STEPS)
        self.functions: dict[Key, Window] = {}
        self.routers_elsewhere: dict[str, dict[str, int]] = {}  # their requests, by controller
        self.turnover = Turnover(world, mesh.shares.me, self._count, self._tell)
        self.strains = Strains(world, mesh)
        self._world = world
        self._mesh = mesh
        self._untold: set[Key] = set()
        self._told: set[Peer] = set()
        self._heard: dict[Peer, dict[Key, Tally]] = {}
        self._tasks = Tasks()

    def start(self) -> None:
        self.turnover.start()
        self.strains.start()
        self._world.functions.listen(self._function_changed)
        self._mesh.routers.on_counted.append(self._count)
        self._mesh.on_gossip.append(self._hear)
        self._mesh.on_peer_lost.append(self._peer_lost)
        self._tasks.start(self._keep_time())

    async def close(self) -> None:
        await self._tasks.close()

    def window_of(self, function: Key) -> Window:
        return self.functions.get(function) or _function_window()

    def _count(self, function: Key, added: Tally) -> None:
        if function in self._world.functions:
            self.own[function] = self.own.get(function, NOTHING) + added
            self._untold.add(function)
            self._add(function, added)

    def _add(self, function: Key, added: Tally) -> None:
        now = time.time()
        self.whole.add(now, added)
        self._open(function).add(now, added)

    def _open(self, function: Key) -> Window:
        window = self.functions[function] = self.window_of(function)
        return window

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if old and not new:
            for totals in (self.own, *self._heard.values()):
                totals.pop(old.key, None)
            self.functions.pop(old.key, None)
            self.strains.last_failure.pop(old.key, None)
            self._untold.discard(old.key)

    # Other controllers.

    def _tell(self, decision: Decision) -> None:
        for peer in self._told:
            peer.outbox.decisions.append(decision)

    def _send_pulse(self) -> None:
        untold, self._untold = self._untold, set()
        for peer in filter(None, map(self._mesh.peer, self._mesh.shares.linked)):
            first = peer not in self._told
            tallies = [(key, self.own[key]) for key in (self.own if first else untold)]
            peer.outbox.pulse = Pulse(tallies, self._mesh.routers.requests())
            if first:
                peer.outbox.decisions += self.turnover.decisions.values()
                self._told.add(peer)

    def _hear(self, peer: Peer, gossip: Gossip) -> None:
        for decision in gossip.decisions:
            known = self.turnover.decisions.get(decision.seat)
            if known is None or known.time < decision.time:
                self.turnover.heard(decision)
        if gossip.pulse is None:
            return
        self.routers_elsewhere[peer.name] = gossip.pulse.routers
        if peer not in self._heard:  # There is no telling when these were counted.
            self._heard[peer] = dict(gossip.pulse.tallies)
            return
        heard = self._heard[peer]
        for function, total in gossip.pulse.tallies:
            if function in self._world.functions:
                self._add(function, total.since(heard.get(function, NOTHING)))
                heard[function] = total

    def _peer_lost(self, peer: Peer) -> None:
        self._told.discard(peer)
        self._heard.pop(peer, None)
        self.routers_elsewhere.pop(peer.name, None)

    # What only time changes.

    async def _keep_time(self) -> None:
        while True:
            for _ in range(_STEP_SECONDS):
                # On the wall clock's half seconds, so that each step gets as many as the next.
                await asyncio.sleep(1.25 - (time.time() - 0.25) % 1)
                self._send_pulse()
            await self._sample_use(time.time())
            await self._expire(time.time())

    async def _sample_use(self, now: float) -> None:
        """An instance counts for the whole step as it is at this moment."""
        world = self._world
        busy = Counter(seat.function for seat, _ in self._mesh.loads.busy_instances())
        claimed = 0
        async for function in _in_turns(world.of_function.groups()):
            claimed += (count := world.of_function.count(function))
            if function in world.functions:
                idle = max(0, count - busy[function]) * _STEP_SECONDS
                self._open(function).add_use(now, 0, idle, busy[function] * _STEP_SECONDS)
        warm = sum(world.in_phase.count((pool, Phase.WARM)) for pool in world.in_pool.groups())
        counts = warm, max(0, claimed - busy.total()), busy.total()
        self.whole.add_use(now, *(count * _STEP_SECONDS for count in counts))

    async def _expire(self, now: float) -> None:
        self.whole.expire(now)
        self.turnover.expire()
        async for function in _in_turns(list(self.functions)):
            if (window := self.functions.get(function)) is not None:
                window.expire(now)
                if not window:
                    del self.functions[function]


async def _in_turns(functions: list[Key]) -> AsyncIterator[Key]:
    """So that no claim waits for a pass over thousands."""
    for number, function in enumerate(functions, 1):
        yield function
        if not number % _FUNCTIONS_AT_ONCE:
            await asyncio.sleep(0)


def _function_window() -> Window:
    return Window(_FUNCTION_STEP_SECONDS, WINDOW_SECONDS // _FUNCTION_STEP_SECONDS)
