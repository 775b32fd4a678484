"""The metrics of several controllers on a real API server."""

from aiohttp import web

from harness import until
from harness.prometheus import Scrape, promtool
from hotseat.model.keys import Key

ATTEMPTS = "hotseat_claim_attempts_total"


def test_counters_add_up_over_the_controllers_and_shared_gauges_agree(fleet):
    fleet.declare(warm=1)
    fleet.start_controllers("a", "b")
    routers = fleet.start_routers("a", "b")

    def both(name, **labels):
        return [Scrape(role)(name, **labels) for role in fleet.controllers.values()]

    # The first is claimed by the controller whose share it is in, and the second by the other.
    for number in range(2):
        (only,) = fleet.await_warm(1)
        owner = fleet.owner(Key(fleet.namespace, only), "ab")
        claimer = ({"a", "b"} - {owner}).pop() if number else owner
        tenant = fleet.tenants_of(claimer, "ab", 2)[number]
        assert [fleet.call(router, tenant).instance for router in routers] == [only] * 2
        assert sum(both("hotseat_claim_fallbacks_total")) == number

    until(lambda: both("hotseat_function_requests_total", function="app") == [2, 2])
    assert sum(both(ATTEMPTS, result="won")) == 2
    until(lambda: sum(both("hotseat_events_total", reason="Claimed")) == 2)
    until(lambda: both("hotseat_seats") == both("hotseat_instances", phase="Serving") == [2, 2])
    assert (both("hotseat_routers"), both("hotseat_controllers")) == ([1, 1], [2, 2])
    assert round(sum(both("hotseat_ring_share_ratio")), 6) == 1
    promtool("check", "metrics", stdin=Scrape(fleet.controllers["a"]).text)


def test_a_conflict_a_lagging_watch_and_a_broken_one_each_show(fleet):
    fleet.declare(warm=2)
    fleet.start_controllers("a")
    (router,) = fleet.start_routers("a")
    warm = fleet.await_warm(2)
    role, lost = fleet.controllers["a"], []

    def of_pods(name):
        return Scrape(role)(f"hotseat_{name}", resource="pods")

    async def rival_comes_first(call):
        if call.is_a("PATCH", "pods") and not lost:
            lost.append(call.path.rpartition("/")[2])
            change = {"metadata": {"labels": {"changed": "meanwhile"}}}
            fleet.lab.api("PATCH", call.path, change, "application/merge-patch+json")

    async def refuse_watches(call):
        return web.Response(status=500) if call.is_a("watch", "pods") else None

    role.relay.before, lag_before = rival_comes_first, of_pods("informer_lag_seconds_sum")
    with fleet.lagging("a"):
        assert {fleet.call(router, "acme").instance, *lost} == warm
        until(lambda: of_pods("informer_behind_seconds") > 0.3)

    until(lambda: of_pods("informer_behind_seconds") == 0)
    assert of_pods("informer_lag_seconds_sum") > lag_before + 0.3
    found = Scrape(role)
    assert [found(ATTEMPTS, result=result) for result in ("won", "conflict")] == [1, 1]
    assert (
        found("hotseat_kubernetes_requests_total", verb="apply", resource="pods", code="409") == 1
    )

    assert of_pods("informers_broken") == 0
    role.relay.before = refuse_watches
    fleet.pods.run(_call(role.relay.cut_watches))
    until(lambda: of_pods("informers_broken") == 1)
    role.relay.before = None
    until(lambda: of_pods("informers_broken") == 0)


async def _call(function):
    function()
