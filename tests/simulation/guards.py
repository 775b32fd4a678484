"""Guards of the production code, and how to take each away, to see that its loss is found."""

import asyncio
import contextlib

from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.instances import KubernetesInstances
from hotseat.controller import mesh
from hotseat.controller.mesh import Mesh
from hotseat.controller.sleep.locks import SeatLocks
from hotseat.controller.starting import Starter
from hotseat.controller.supply import Supply
from hotseat.decisions.slots import Slots
from hotseat.router.instance import Instance
from hotseat.router.uplink import Uplink
from hotseat.wire.messages import Update


def _replace(owner, name, substitute):
    assert hasattr(owner, name), f"{owner.__name__}.{name} has moved; follow it"
    setattr(owner, name, substitute)


def _returning(value):
    async def substitute(*_, **__):
        return value

    return substitute


def reservation():
    """A warm instance is handed to a second claim while the first is being written."""
    each_unclaimed = Supply.each_unclaimed

    def forgetful(supply, *arguments):
        supply.reserved.clear()
        return each_unclaimed(supply, *arguments)

    _replace(Supply, "each_unclaimed", forgetful)


def claim_precondition():
    """A claim is written whatever has become of the pod, and whoever has written to it."""
    write = Informer.write

    async def unconditional(informer, verb, address, body, *rest):
        if verb != "apply":
            return await write(informer, verb, address, body, *rest)
        del body["metadata"]["resourceVersion"]
        answer = await informer._client.call(verb, address, body, query={"force": "true"})
        return informer.learn(answer)

    _replace(Informer, "write", unconditional)


def seat_lock():
    _replace(SeatLocks, "hold", lambda *_: contextlib.nullcontext())


def confirmed_snapshot():
    """A stateful pod is deleted without time to save what it wrote last."""
    _replace(KubernetesInstances, "_grace_to_save", _returning(0))


def slot_reservation():
    """A gate gives out again a slot that it has promised."""
    _replace(Slots, "_has_room", lambda slots, limit: len(slots.holders) < limit)


def proof():
    """A router trusts whoever has the address."""
    _replace(Instance, "vouch", _returning(True))


def fresh_report():
    """Nobody waits to hear from the routers."""
    _replace(Mesh, "settle", _returning(None))


def kept_view():
    """A router forgets its seats whenever it dials a controller."""
    converse = Uplink._converse

    def forgetful(uplink):
        uplink._dispatcher.apply(Update(version=0, complete=True))
        return converse(uplink)

    _replace(Uplink, "_converse", forgetful)


def side_by_side():
    """A controller starts one instance at a time."""
    start = Starter._start

    async def in_turn(starter, *arguments):
        async with vars(starter).setdefault("turn", asyncio.Lock()):
            return await start(starter, *arguments)

    _replace(Starter, "_start", in_turn)


def one_line():
    """Controllers do not tell each other how long their claims have waited."""
    _replace(Mesh, "_tell_wanted_since", lambda *_: None)


def lost_load():
    """What a router last reported outlives it."""
    _replace(mesh, "ended", lambda load: load)


GUARDS = {
    guard.__name__.replace("_", "-"): guard
    for guard in (
        *(reservation, claim_precondition, seat_lock, confirmed_snapshot),
        *(slot_reservation, proof, fresh_report, kept_view, side_by_side, one_line, lost_load),
    )
}
