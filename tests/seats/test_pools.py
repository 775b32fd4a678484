from concurrent.futures import ThreadPoolExecutor

from harness import alive, function, pool, until


def test_an_empty_pool_starts_an_instance_for_the_request(up):
    server = up(pool(warm={"min": 0}), function())
    until(lambda: server.ready("pools", "python")["status"] == "True")
    until(lambda: not server.items("instances"))

    assert server.call(tenant="acme").start == "cold"
    assert [i["phase"] for i in server.items("instances")] == ["Serving"]


def test_more_tenants_than_warm_instances_each_get_their_own(up):
    server = up(pool(), function())
    tenants = [f"tenant-{n}" for n in range(30)]

    with ThreadPoolExecutor(30) as threads:
        answers = list(threads.map(lambda tenant: server.call(tenant=tenant), tenants))

    assert [answer.json["tenant"] for answer in answers] == tenants
    assert len({answer.json["pid"] for answer in answers}) == 30
    until(lambda: len(server.items("instances")) == 32)


def test_a_pool_grows_with_its_claims_and_shrinks_once_they_are_past(up):
    server = up(pool(warm={"min": 1, "max": 5, "downAfter": "1h"}), function())
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(lambda n: server.call(tenant=f"t{n}"), range(12)))
    until(lambda: len(server.instances("Warm")) == 5)
    until(lambda: server.items("pools")[0]["status"]["warmTarget"] == 5)
    assert "ms to start" in server.messages("Resized")[0]

    server.apply(pool(warm={"min": 1, "max": 5, "downAfter": "1s"}))

    until(lambda: len(server.instances("Warm")) == 1)


def test_a_pool_follows_warm_min_both_ways_and_replaces_a_killed_instance(up):
    server = up(pool(warm={"min": 4}), function())
    serving = server.call(tenant="acme")
    until(lambda: len(server.instances("Warm")) == 4)

    server.apply(pool(warm={"min": 1}))
    until(lambda: len(server.items("instances")) == 2)
    (warm,) = server.instances("Warm")
    server.kill(warm["pid"])

    until(lambda: [i for i in server.instances("Warm") if i["name"] != warm["name"]])
    assert server.call(tenant="acme").instance == serving.instance


def test_a_pool_that_cannot_start_fails_requests_promptly_and_says_why(up):
    server = up(pool(preload=["no_such_module"]), function())
    until(lambda: server.ready("pools", "python")["reason"] == "StartFailed")

    answer = server.call()

    assert (answer.status, answer.error) == (502, "start-failed")
    assert "no_such_module" in server.ready("pools", "python")["message"]
    until(lambda: server.ready("functions", "app")["reason"] == "PoolNotReady")
    server.apply(pool(), function())
    assert server.call().status == 200


def test_a_function_waits_for_its_pool(up):
    server = up(function())
    until(lambda: server.ready("functions", "app")["reason"] == "PoolNotFound")
    assert "PoolNotFound" in server.call().json["detail"]

    server.apply(pool())

    assert server.call().status == 200


def test_deleting_a_pool_leaves_no_process_of_it(up):
    server = up(pool(), function())
    server.call(tenant="acme")
    until(lambda: len(server.items("instances")) == 3)
    routers = {router.pid for router in server.routers()}
    pids = {child.pid for child in server.descendants()} - routers
    assert len(pids) == 4

    server.cli("delete", "pool", "python")

    until(lambda: not any(map(alive, pids)))
    until(lambda: not any((server.state / "instances").iterdir()))
