"""Stops a Draining instance once no router can send it a request, and none is still running."""

import asyncio
import contextlib

from hotseat.controller.mesh import Mesh
from hotseat.controller.world import World
from hotseat.model.functions import Function, FunctionSpec
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.values import now
from hotseat.wire.gate_calls import GateState, ask_gate
from hotseat.wire.gossip import Settle
from hotseat.wire.messages import SeatLoad

# Bounds the wait for a controller that cannot be heard. A silent router is dropped well before.
_MIN_WAIT_SECONDS = 120
_ASK_AGAIN_SECONDS = 1
_DEFAULT_DRAIN_SECONDS = FunctionSpec(pool="any").drain_timeout.seconds


async def unheard_use(world: World, mesh: Mesh, instance: Instance) -> GateState | None:
    """What the instance itself says of its use, if a router that nobody hears may be using it."""
    if not (mesh.roster.has_given_up and instance.claim and instance.gate):
        return None
    function = world.functions.get(instance.claim.seat.function)
    if not (instance.gated or (function and function.spec.limit)):
        return None  # Requests do not pass its gate.
    return await ask_gate(instance.host, instance.gate, instance.claim.secret)


class Retirer:
    def __init__(self, world: World, mesh: Mesh) -> None:
        self._world = world
        self._mesh = mesh
        self._out_of_view: set[Key] = set()
        self._orphans_drain_seconds: dict[Key, float] = {}
        self._queue = world.work_queue("instance", self._reconcile)

    def start(self) -> None:
        self._world.instances.listen(self._instance_changed)
        self._world.functions.listen(self._function_changed)
        self._mesh.loads.on_load.append(self._load_changed)
        self._mesh.shares.on_change.append(self._shares_changed)

    async def close(self) -> None:
        await self._queue.close()

    def _instance_changed(self, old: Instance | None, new: Instance | None) -> None:
        if new is None:
            assert old is not None
            self._out_of_view.discard(old.key)
            self._orphans_drain_seconds.pop(old.key, None)
        elif new.phase is Phase.DRAINING:
            self._queue.add(new.key)

    def _shares_changed(self) -> None:
        for instance in self._world.instances.values():
            self._instance_changed(instance, instance)

    def _function_changed(self, old: Function | None, new: Function | None) -> None:
        if old and not new:
            for instance in self._world.of_function[old.key]:
                self._orphans_drain_seconds[instance.key] = old.spec.drain_timeout.seconds

    def _load_changed(self, load: SeatLoad, is_news: bool) -> None:
        for instance in self._world.of_seat[load.key]:
            if instance.key in self._out_of_view and instance.name not in load.running:
                self._queue.add(instance.key)

    async def _reconcile(self, key: Key) -> None:
        instance = self._world.instances.get(key)
        if instance is None or not self._mesh.shares.owns(instance.seat or instance.pool):
            return
        if not self._mesh.informed:
            self._out_of_view.discard(key)
        if instance.seat and key not in self._out_of_view:
            # Also for one that has died: its address must not be reused under a router's old view.
            withdrawn = ((instance.seat, instance.name),)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max(self._drain_seconds(instance), _MIN_WAIT_SECONDS)):
                    await self._mesh.settle(Settle(seat=instance.seat, withdrawn=withdrawn))
            current = self._world.instances.get(key)
            if current is None or current.uid != instance.uid:
                return  # It has gone meanwhile, and its address may be another's.
            self._out_of_view.add(key)
            instance = current
        running = 0 if instance.ended else self._mesh.loads.running(instance)
        if (
            not running
            and not instance.ended
            and (state := await unheard_use(self._world, self._mesh, instance))
        ):
            running = state.running
            self._queue.add_after(key, _ASK_AGAIN_SECONDS)
        if instance.seat and running:
            left = self._drain_seconds(instance) - (now() - instance.since).total_seconds()
            if left > 0:
                self._queue.add_after(key, left)
                return
            message = f"stopping {instance.name} at drainTimeout; open requests cut: {running}"
            self._world.record(
                instance.seat, "DrainTimeout", message, instance=instance, warning=True
            )
        await self._world.backend.release(instance)

    def _drain_seconds(self, instance: Instance) -> float:
        function = self._world.functions.get(instance.seat.function) if instance.seat else None
        if function is not None:
            return function.spec.drain_timeout.seconds
        return self._orphans_drain_seconds.get(instance.key, _DEFAULT_DRAIN_SECONDS)
