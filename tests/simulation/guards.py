"""Guards of the production code, and how to take each away, to see that its loss is found."""

import contextlib

from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.instances import KubernetesInstances
from hotseat.controller.mesh import Mesh
from hotseat.controller.sleep.concluding import Concluder
from hotseat.controller.sleep.locks import SeatLocks
from hotseat.controller.supply import Supply
from hotseat.decisions.slots import Slots
from hotseat.router.instance import Instance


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


def tenure():
    """A tenure is dropped though its instance lives."""
    _replace(Concluder, "has_holder", _returning(False))


def fresh_report():
    """Nobody waits to hear from the routers."""
    _replace(Mesh, "settle", _returning(None))


GUARDS = {
    guard.__name__.replace("_", "-"): guard
    for guard in (
        *(reservation, claim_precondition, seat_lock, confirmed_snapshot),
        *(slot_reservation, proof, tenure, fresh_report),
    )
}
