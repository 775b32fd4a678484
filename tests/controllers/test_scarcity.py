from collections import Counter

from harness import until

TWO = ("a", "b")
CLAIMED = "hotseat.dev/seat"


def test_a_newcomer_at_one_controller_is_given_a_place_of_a_flood_at_another(fleet):
    fleet.declare(warm=1, pool_spec={"maxInstances": 3}, scale={"targetInFlight": 1})
    fleet.start_controllers(*TWO)
    routers = fleet.start_routers(*TWO)
    fleet.await_warm(1)
    (flood,), (newcomer,) = (fleet.tenants_of(name, TWO, 1) for name in TWO)
    onlooker = fleet.controllers["a"]

    def shares():
        return Counter(i["tenant"] for i in fleet.instances(onlooker, "Serving"))

    fleet.pods.holding.add("/hold")
    held = [fleet.begin(routers[0], flood, "/hold") for _ in range(8)]
    until(lambda: shares() == {flood: 3})

    answer = fleet.call(routers[1], newcomer)

    assert answer.json["tenants"] == [newcomer]
    until(lambda: shares() == {flood: 2, newcomer: 1})
    assert len(fleet.pods.orders) == 4
    fleet.pods.holding.clear()
    for connection in held:
        with connection:
            assert connection.recv(12) == b"HTTP/1.1 200"


def test_pods_that_never_turn_ready_are_not_made_again_and_again_while_the_watch_lags(fleet):
    fleet.declare(warm=0)
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    controller = fleet.controllers["a"]
    until(lambda: fleet.items(controller, "pools")[0]["status"].get("lastGood"))
    until(lambda: not fleet.stored_pods())
    fleet.kubelet.switch(starts=False)
    before = controller.relay.count("POST", "pods")

    with fleet.lagging("a"):
        # Each one that comes or leaves has the pool reconciled again.
        for round_ in range(5):
            waiting = [fleet.begin(router, f"t{number}") for number in range(6)]
            until(lambda: sum(s["queued"] for s in fleet.items(controller, "seats")) == 6)
            until(lambda: len(fleet.stored_pods()) >= 6)
            for connection in waiting[: 6 if round_ < 4 else 0]:
                connection.close()
        assert controller.relay.count("POST", "pods") - before == 6

    fleet.kubelet.switch(starts=True)
    for connection in waiting:
        with connection:
            assert connection.recv(12) == b"HTTP/1.1 200"


def test_a_seat_that_only_an_unheard_router_uses_is_not_reaped(fleet):
    fleet.declare(warm=2, idleTimeout="1s")
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    fleet.await_warm(2)
    fleet.pods.holding.add("/hold")
    with (
        fleet.begin(router, "busy", "/hold") as running,
        fleet.begin(router, "leaves", "/hold") as left,
    ):
        until(lambda: len(fleet.pods.running) == 2)
        # Its successor has another port, so the router never finds it.
        fleet.controllers["a"].stop()
        left.close()
        fleet.start_controllers("b")

        until(lambda: len(fleet.stored_pods(CLAIMED)) == 1, 60)
        asked = fleet.pods.gate_calls
        until(lambda: fleet.pods.gate_calls >= asked + 2)

        assert [i["tenant"] for i in fleet.instances(fleet.controllers["b"], "Serving")] == ["busy"]
        fleet.pods.holding.clear()
        assert running.recv(12) == b"HTTP/1.1 200"


def test_a_pod_that_never_finishes_draining_does_not_keep_a_newcomer_from_an_idle_place(fleet):
    fleet.declare(warm=1, pool_spec={"maxInstances": 2}, queue={"timeout": "50s"})
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    stuck, idle = (fleet.call(router, tenant).instance for tenant in ("stuck", "idle"))
    pods = f"/api/v1/namespaces/{fleet.namespace}/pods"
    merge = "application/merge-patch+json"
    fleet.lab.api("PATCH", f"{pods}/{stuck}", {"metadata": {"finalizers": ["a.test/b"]}}, merge)
    fleet.lab.api("DELETE", f"{pods}/{stuck}")

    assert fleet.call(router, "newcomer").status == 200

    assert idle not in {pod["metadata"]["name"] for pod in fleet.stored_pods()}
    fleet.lab.api("PATCH", f"{pods}/{stuck}", {"metadata": {"finalizers": None}}, merge)
