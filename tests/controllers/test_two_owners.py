"""Two controllers that know nothing of each other, so that each believes it owns every seat."""

from concurrent.futures import ThreadPoolExecutor

from harness import Traffic, until
from harness.registry import Registry
from harness.server import send
from harness.snapshot_stores import RegistryPlace
from harness.stand_in_agents import Agents

APART = ("a", "b")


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
