import signal

import pytest

from harness import Traffic, until
from harness.server import send
from hotseat.model.keys import Key

TWO = ("a", "b")
CLAIMED = "hotseat.dev/seat"


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


def leases(fleet):
    return f"/apis/coordination.k8s.io/v1/namespaces/{fleet.namespace}/leases"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_survivor_serves_a_departed_controllers_seats_from_its_share(fleet, how):
    fleet.declare(warm=16, pool_spec={"maxInstances": 16})
    fleet.start_controllers(*TWO)
    (router,) = fleet.start_routers("a")
    warm = fleet.await_warm(16)
    old, *new = fleet.tenants_of("b", TWO, 16)
    kept = fleet.call(router, old)

    status = fleet.controllers["b"].stop(how)

    if how == signal.SIGTERM:
        assert (status, len(fleet.lab.items(leases(fleet)))) == (0, 1)
    assert fleet.call(router, old).instance == kept.instance
    taken = {fleet.call(router, tenant).instance for tenant in new}
    assert taken == warm - {kept.instance}
    assert "b" in {fleet.owner(Key(fleet.namespace, name), TWO) for name in taken}


def test_a_pod_that_a_killed_controller_was_assigning_is_deleted_and_the_request_served(fleet):
    fleet.declare(warm=2)
    fleet.start_controllers(*TWO)
    (router,) = fleet.start_routers("a")
    fleet.await_warm(2)
    (tenant,) = fleet.tenants_of("b", TWO, 1)
    fleet.pods.holding.add(tenant)

    with fleet.begin(router, tenant) as waiting:
        (half_done,) = until(lambda: [pod for pod, to in [*fleet.pods.orders.items()] if to])
        fleet.controllers["b"].stop(signal.SIGKILL)
        fleet.pods.holding.clear()
        assert waiting.recv(12) == b"HTTP/1.1 200"

    until(lambda: half_done not in names(fleet.stored_pods()), 90)
    assert len(fleet.stored_pods(CLAIMED)) == 1


def test_a_seat_that_is_busy_at_another_controllers_router_is_not_reaped(fleet):
    fleet.declare(warm=2, idleTimeout="300ms")
    fleet.start_controllers(*TWO)
    (router,) = fleet.start_routers("a")
    fleet.await_warm(2)
    busy, clock = fleet.tenants_of("b", TWO, 2)
    fleet.pods.holding.add("/hold")

    with fleet.begin(router, busy, "/hold") as running:
        (pod,) = until(lambda: fleet.instances(fleet.controllers["b"], "Serving"))
        for _ in range(3):
            reaped = fleet.call(router, clock).instance
            until(lambda reaped=reaped: reaped not in names(fleet.stored_pods()))
        (seen,) = fleet.instances(fleet.controllers["b"], "Serving")
        assert (seen["name"], seen["inFlight"]) == (pod["name"], 1)
        fleet.pods.holding.clear()
        assert running.recv(12) == b"HTTP/1.1 200"
    until(lambda: not fleet.stored_pods(CLAIMED))


def test_a_router_whose_controller_lags_lets_go_of_a_pod_before_that_is_deleted(fleet):
    fleet.declare(warm=2)
    fleet.start_controllers(*TWO)
    (router,) = fleet.start_routers("a")
    fleet.await_warm(2)
    (tenant,) = fleet.tenants_of("b", TWO, 1)
    old = fleet.call(router, tenant).instance

    with fleet.lagging("a"):
        fleet.declare(warm=2, env={"VERSION": "2"})
        until(lambda: old not in names(fleet.stored_pods()))
        waiting = fleet.begin(router, tenant)
        until(lambda: fleet.items(fleet.controllers["a"], "seats")[0]["queued"])

    with waiting:
        head = waiting.recv(4096)
    assert head.startswith(b"HTTP/1.1 200")
    assert old.encode() not in head


def test_a_rollout_across_controllers_is_ready_only_when_no_router_has_the_old_pods(fleet):
    fleet.declare(warm=4)
    fleet.start_controllers(*TWO)
    routers = fleet.start_routers(*TWO)
    fleet.await_warm(4)
    tenants = [tenant for name in TWO for tenant in fleet.tenants_of(name, TWO, 2)]
    old = {fleet.call(routers[0], tenant).instance for tenant in tenants}

    def ready():
        (function,) = fleet.items(fleet.controllers["a"], "functions")
        status = function["status"]
        return status["observedGeneration"] == 2 and status["conditions"][0]["status"] == "True"

    with Traffic(lambda n: fleet.call(routers[n % 2], tenants[n]), 4) as traffic:
        fleet.declare(warm=4, env={"VERSION": "2"})
        until(ready, 60)
        assert old.isdisjoint(fleet.call(r, t).instance for r in routers for t in tenants)
    assert traffic.failures == []


def test_a_oneshot_request_is_forwarded_to_its_seats_owner_and_its_pod_destroyed(fleet):
    fleet.declare(warm=2, oneshot=True)
    fleet.start_controllers(*TWO)
    (router,) = fleet.start_routers("a")
    fleet.await_warm(2)
    (tenant,) = fleet.tenants_of("b", TWO, 1)

    answers = [fleet.call(router, tenant) for _ in range(3)]

    assert len({answer.instance for answer in answers}) == 3
    assert (fleet.claim_writes("a")["won"], fleet.claim_writes("b")["won"]) == (0, 3)
    until(lambda: not fleet.stored_pods(CLAIMED))


def test_a_oneshots_pod_is_found_when_its_router_dies(fleet):
    fleet.declare(warm=1, oneshot=True)
    fleet.start_controllers(*TWO)
    (router,) = fleet.start_routers("a")
    fleet.await_warm(1)
    fleet.pods.holding.add("/hold")

    with fleet.begin(router, *fleet.tenants_of("b", TWO, 1), "/hold"):
        owner = fleet.controllers["b"]
        until(lambda: [i for i in fleet.instances(owner, "Serving") if i["inFlight"]])
        router.stop(signal.SIGKILL)
        until(lambda: "lost without a goodbye" in owner.output)
        until(lambda: not fleet.stored_pods(CLAIMED), 90)


def test_a_oneshot_request_is_served_while_the_ring_is_empty(fleet):
    fleet.declare(warm=1, oneshot=True)
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    fleet.await_warm(1)
    relay = fleet.controllers["a"].relay

    async def no_lease_can_be_written(call):
        if "/leases" in call.path and call.method != "GET":
            call.hang_up()

    relay.before = no_lease_can_be_written
    until(lambda: "Leases cannot be kept up" in fleet.controllers["a"].output)
    fleet.lab.api("DELETE", leases(fleet))

    assert [fleet.call(router, "acme").status for _ in range(3)] == [200] * 3
    until(lambda: not fleet.stored_pods(CLAIMED))
    assert not fleet.lab.items(leases(fleet))


def test_a_router_with_another_key_is_given_no_view(fleet):
    fleet.declare(warm=0)
    fleet.start_controllers("a")
    fleet.env["HOTSEAT_LINK_KEY"] = "another"

    router = fleet.spawn_router("a")

    until(lambda: "another link key" in router.output)
    until(lambda: "turned away" in fleet.controllers["a"].output)
    assert "serves on" not in router.output


def test_a_controller_that_alone_has_lost_the_api_server_sends_its_routers_away(fleet):
    fleet.declare(warm=0)
    fleet.start_controllers(*TWO)
    (router,) = fleet.start_routers("a")
    lost = fleet.controllers["a"]

    async def hang_up(call):
        call.hang_up()

    lost.relay.before = hang_up
    with fleet.lagging("a"):
        until(lambda: send(lost.api_port, "GET", "/readyz", {}).status == 503, 60)
        until(lambda: "no link to a controller" in router.output)
        lost.relay.before = None
    until(lambda: send(lost.api_port, "GET", "/readyz", {}).status == 200, 60)
    until(lambda: fleet.call(router, "acme").status == 200)


def test_a_router_that_is_stopped_ends_its_requests_and_is_not_waited_for(fleet):
    fleet.declare(warm=1, oneshot=True)
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    fleet.await_warm(1)
    fleet.pods.holding.add("/hold")

    with fleet.begin(router, "acme", "/hold") as running:
        until(lambda: fleet.instances(fleet.controllers["a"], "Serving"))
        router.process.terminate()
        fleet.pods.holding.clear()
        assert running.recv(12) == b"HTTP/1.1 200"

    assert router.process.wait(30) == 0
    assert "lost without a goodbye" not in fleet.controllers["a"].output
    until(lambda: not fleet.stored_pods(CLAIMED))
