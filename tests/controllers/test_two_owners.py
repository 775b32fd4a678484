"""Two controllers that know nothing of each other, so that each believes it owns every seat."""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from harness import Traffic, until
from harness.registry import Registry
from harness.server import send
from harness.snapshot_stores import RegistryPlace, history
from hotseat.model.values import from_json, to_json
from hotseat.snapshots.keeping import Saved
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.stores.protocol import Layer
from hotseat.wire.keep_calls import Charge

APART = ("a", "b")


class Agents:
    """Each pod's state is the list of the pods that have held its seat, kept in a real registry."""

    def __init__(self, place):
        self.states = {}
        self._place = place
        self._locks = defaultdict(asyncio.Lock)

    async def __call__(self, pod, request):
        charge = from_json(await request.read(), Charge)
        seat = history(await self._place.store(), charge.seat.tenant, charge.seat.function)
        async with self._locks[pod]:
            if request.path == "/restore":
                made = await seat.begin(charge.epoch, pod)
                self.states[pod] = [*made.notes.get("pods", "").split(), pod]
            elif request.path == "/save":
                await seat.blobs.push(layer := Layer("text/plain", digest_of(b"data"), 4), b"data")
                notes = {"pods": " ".join(self.states[pod])}
                made = await seat.commit(
                    charge.epoch, [layer], final=True, workspace_bytes=4, notes=notes
                )
            else:
                return web.Response()
        saved = Saved(tag=made.tag, saved_at=made.saved_at, workspace_bytes=4)
        return web.Response(body=to_json(saved))


def test_a_seat_that_both_wake_and_both_hibernate_has_one_pod_and_keeps_its_state(fleet, tmp_path):
    with Registry(tmp_path) as registry, ThreadPoolExecutor() as threads:
        place = RegistryPlace(registry)
        agents = fleet.pods.keeping = Agents(place)
        fleet.declare(warm=4, state="workspace")
        url = f"http://{registry.host}/{place.prefix}"
        fleet.start_controllers(*APART, apart=True, more=["--registry", url])
        routers = fleet.start_routers(*APART)

        def hibernate(name):
            target = f"/api/v1/seats/hibernate?namespace={fleet.namespace}&function=app&tenant=acme"
            port = fleet.controllers[name].api_port
            return send(port, "POST", target, {"Authorization": "Bearer admin"}).status

        def tried_to_wake(name):
            calls = fleet.controllers[name].relay.calls
            return sum(call.is_a("POST", "leases") and bool(call.answer) for call in calls)

        holders = []
        with Traffic(lambda _: len(fleet.stored_pods("hotseat.dev/seat")), 1) as claimed:
            for _ in range(3):
                until(
                    lambda: all(
                        len(fleet.instances(c, "Warm")) >= 2 for c in fleet.controllers.values()
                    )
                )
                before = {name: tried_to_wake(name) for name in APART}
                # Neither can see what the other does, until both have tried.
                with fleet.lagging(*APART):
                    calls = [threads.submit(fleet.call, router, "acme") for router in routers]
                    until(lambda b=before: all(tried_to_wake(n) > b[n] for n in APART))
                (holder,) = {call.result().instance for call in calls}
                holders.append(holder)
                assert agents.states[holder] == holders
                assert 200 in [*threads.map(hibernate, APART)]

        assert max(claimed.answers) == 1
        until(lambda: not fleet.stored_pods("hotseat.dev/seat"))
        leases = f"/apis/coordination.k8s.io/v1/namespaces/{fleet.namespace}/leases"
        assert fleet.lab.items(leases) == []
        fleet.pods.run(place.close())
