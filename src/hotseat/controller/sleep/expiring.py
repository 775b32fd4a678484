"""Deleting the seats that have slept for longer than their function's `snapshots.expireAfter`."""

import logging
import math
from datetime import datetime, timedelta

from hotseat.controller.mesh import Mesh
from hotseat.controller.sleep.forwarding import Forwarder
from hotseat.controller.world import World
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Function
from hotseat.model.keys import Key, SeatKey
from hotseat.model.resources import respecified
from hotseat.model.values import now
from hotseat.snapshots import sleepers
from hotseat.wire.gossip import Command, Verb

# No controller remembers a sleeping seat, so nothing but a sweep of the store can find these.
_SWEEPS_PER_LIFETIME = 10
_SWEEP_SECONDS = (1, 3600)

log = logging.getLogger(__name__)


class Expirer:
    def __init__(self, world: World, mesh: Mesh, forwarder: Forwarder) -> None:
        self._world = world
        self._mesh = mesh
        self._forwarder = forwarder
        self._queue = world.work_queue("expiry", self._sweep, workers=2)

    def start(self) -> None:
        self._world.functions.listen(self._function_changed)

    async def close(self) -> None:
        await self._queue.close()

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if new and _lifetime(new) < math.inf and (old is None or respecified(old, new)):
            self._queue.add_after(new.key, _SWEEP_SECONDS[0])

    async def _sweep(self, key: Key) -> None:
        world, function = self._world, self._world.functions.get(key)
        if function is None or (lifetime := _lifetime(function)) == math.inf:
            return
        try:
            if self._mesh.shares.owns(key) and await world.vault.in_use():
                before = now() - timedelta(seconds=lifetime)
                store = await world.vault.store(key.namespace)
                async for sleeper in sleepers.expired(store, key, before):
                    if _lifetime(world.functions.get(key)) != lifetime:
                        break
                    await self._expire(sleeper.seat, before)
        except HotseatError as error:
            log.warning("%s: expired snapshots stay until the next sweep: %s", key, error)
        least, most = _SWEEP_SECONDS
        self._queue.add_after(key, min(max(lifetime / _SWEEPS_PER_LIFETIME, least), most))

    async def _expire(self, seat: SeatKey, before: datetime) -> None:
        try:
            await self._forwarder.ask(Command(verb=Verb.EXPIRE, seat=seat, text=before.isoformat()))
        except HotseatError as error:
            log.warning("%s: an expired seat stays until the next sweep: %s", seat.function, error)


def _lifetime(function: Function | None) -> float:
    stateful = function and function.spec.stateful
    return function.spec.snapshots.expire_after.seconds if function and stateful else math.inf
