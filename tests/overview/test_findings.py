import pytest

from harness import function, pool, until


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(
        pool(warm={"min": 6}),
        pool("tiny", maxInstances=1, warm={"min": 1}),
        function("crowd"),
        function("once", oneshot=True),
        function("hasty", idleTimeout="100ms"),
        function("dying"),
        function("squeezed", pool="tiny"),
    )


def findings(server, name):
    return {found["code"]: found for found in server.items("findings", function=name)}


def await_counted(server, name, requests):
    until(lambda: server.items("activity", function=name)[0]["recent"]["requests"] == requests)


@pytest.mark.parametrize(("name", "tenants"), [("crowd", "abcdef"), ("once", "aaaaaa")])
def test_new_tenants_and_oneshot_requests_are_not_broken_reuse(server, name, tenants):
    assert "reused" not in {server.call(tenant=t, function=name).start for t in tenants}
    await_counted(server, name, 6)

    assert findings(server, name) == {}


def test_an_idle_timeout_that_is_too_short_is_named_until_reuse_is_back(server):
    for _ in range(2):
        for tenant in "abcde":
            server.call(tenant=tenant, function="hasty")
        until(lambda: not server.items("instances", function="hasty"))

    found = until(lambda: findings(server, "hasty"))["ReuseBroken"]
    assert "5 of its instances were stopped as idle, at idleTimeout: 100ms" in found["cause"]
    assert "raise idleTimeout" in found["cure"]

    server.apply(function("hasty"))
    for _ in range(30):
        server.call(tenant="a", function="hasty")
    until(lambda: not findings(server, "hasty"))


def test_instances_that_exit_are_a_crash_loop_and_the_cause_of_broken_reuse(server):
    for tenant in "abcde":
        assert server.call("/?exit=3", tenant, function="dying", method="POST").status == 502
    until(lambda: len(server.messages("InstanceLost", function="dying")) == 5)
    for tenant in "abcde":
        assert server.call(tenant=tenant, function="dying").status == 200

    found = findings(server, "dying")
    assert "5 exited" in found["CrashLoop"]["cause"]
    assert "exited" in found["ReuseBroken"]["cause"]


def test_code_that_does_not_load_is_named_with_its_error(server):
    server.apply_now(function("broken", code={"inline": "raise KeyError('no such thing')"}))
    for tenant in "abc":
        assert server.call_once_known(tenant=tenant, function="broken").error == "start-failed"

    assert "no such thing" in until(lambda: findings(server, "broken").get("CrashLoop"))["cause"]
    assert "StartFailed" in until(lambda: findings(server, "broken").get("NotReady"))["summary"]


def test_a_full_pool_is_named_as_too_small_and_as_why_reuse_broke(server):
    for tenant in "abababa":
        assert server.call(tenant=tenant, function="squeezed").status == 200

    [small] = server.items("findings", search='pool "tiny"')
    assert (small["code"], small["pool"]) == ("PoolUndersized", "tiny")
    assert "maxInstances: 1" in small["cause"]
    assert 'pool "tiny" is full' in findings(server, "squeezed")["ReuseBroken"]["cause"]
    assert server.items("pool-loads", search="tiny")[0]["claimed"] == 1
