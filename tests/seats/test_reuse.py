import http.client
import json

from harness import function, pool, until


def test_each_tenant_gets_a_warm_process_of_its_own_and_keeps_it(up):
    server = up(pool(), function())
    until(lambda: len(server.instances("Warm")) == 2)
    warm = {instance["pid"] for instance in server.instances("Warm")}

    first, other, again = (server.call(tenant=tenant) for tenant in ("acme", "globex", "acme"))

    assert [a.start for a in (first, other, again)] == ["claimed", "claimed", "reused"]
    assert {first.json["pid"], other.json["pid"]} == warm
    assert (again.instance, again.json["served"]) == (first.instance, 2)
    assert (first.json["tenant"], other.json["tenant"]) == ("acme", "globex")
    until(lambda: len(server.instances("Warm")) == 2)
    assert warm.isdisjoint(instance["pid"] for instance in server.instances("Warm"))


def test_ten_calls_use_one_instance_also_in_a_namespace_made_later(up):
    server = up(pool(), function())
    server.apply(pool(namespace="late"), function(namespace="late"))

    early = {server.call(tenant="acme").instance for _ in range(10)}
    late = {server.call(tenant="acme", function="app.late").instance for _ in range(10)}

    assert len(early) == len(late) == 1
    assert early != late
    assert len(server.instances("Serving")) == 2


def test_new_labels_status_and_policy_leave_the_instance_in_place(up):
    server = up(pool(), function())
    first = server.call(tenant="acme")
    until(lambda: server.items("functions")[0]["status"]["seats"] == 1)

    relabelled = function(idleTimeout="1h", timeout="5s", queue={"size": 5})
    relabelled["metadata"]["labels"] = {"team": "blue"}
    server.apply(pool(warm={"min": 1}, maxInstances=9, startTimeout="30s"), relabelled)

    assert {server.call(tenant="acme").instance for _ in range(10)} == {first.instance}
    assert server.reasons(tenant="acme") == ["Claimed"]


def test_fifty_first_requests_at_once_make_one_claim(up, tmp_path):
    (hold := tmp_path / "acme").touch()
    server = up(pool(), function(env={"HOLD_START": str(tmp_path)}), arguments=["--workers", "2"])

    until(lambda: server.instances("Warm"))
    callers = [server.begin(tenant="acme") for _ in range(50)]
    until(lambda: [seat["queued"] for seat in server.items("seats")] == [50])
    hold.unlink()

    pids = set()
    for caller in callers:
        with caller:
            response = http.client.HTTPResponse(caller)
            response.begin()
            assert (response.status, response.headers["X-Hotseat-Start"]) == (200, "claimed")
            pids.add(json.load(response)["pid"])
    assert len(pids) == 1
    assert server.reasons() == ["Claimed"]


def test_a_tenant_that_is_slow_to_start_delays_no_other(up, tmp_path):
    (tmp_path / "slow").touch()
    server = up(pool(), function(env={"HOLD_START": str(tmp_path)}))

    with server.begin(tenant="slow"):
        until(lambda: server.instances("Claimed"))
        assert [server.call(tenant=f"quick-{n}").status for n in range(5)] == [200] * 5
        assert [i["tenant"] for i in server.instances("Claimed")] == ["slow"]
