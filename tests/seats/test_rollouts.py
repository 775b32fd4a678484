import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from harness import PROBE, Traffic, alive, function, pool, until

SOURCE = (PROBE / "main.py").read_text()


def code(version):
    return SOURCE.replace('os.environ.get("VERSION")', repr(version))


def editable(up, *arguments, **pool_spec):
    return up(
        pool(**pool_spec),
        function(code={"path": "app"}),
        files={"app/main.py": code("1")},
        arguments=arguments,
    )


def posting(server, tenants=3):
    """POSTs, which no router may send twice: an instance stopped too early shows as a failure."""
    return Traffic(lambda n: server.call(tenant=f"t{n}", method="POST", body=b"x"), tenants)


def generation(server):
    return server.items("functions")[0]["metadata"]["generation"]


def test_once_an_edit_is_ready_no_request_sees_the_old_code_and_none_failed(up):
    server = editable(up, "--workers", "2")
    with posting(server) as traffic:
        for version in "234":
            before = generation(server)
            server.write("app/main.py", code(version))
            until(lambda before=before: generation(server) > before)
            until(lambda: server.ready("functions", "app")["status"] == "True")
            seen = {server.call(tenant=f"t{n % 4}").json["version"] for n in range(12)}
            assert seen == {version}
            traffic.let_through(10)
    assert traffic.failures == []
    until(lambda: len(server.items("instances")) == 4 + 2)


@pytest.mark.parametrize("kind", ["pool", "function"])
def test_a_restart_replaces_every_instance_and_fails_no_request(up, kind):
    server = up(pool(), function())
    with posting(server) as traffic:
        before = {server.call(tenant=f"t{n}").instance for n in range(3)}
        server.cli("restart", kind, "python" if kind == "pool" else "app", "--wait")
        after = {server.call(tenant=f"t{n}").instance for n in range(3)}
    assert before.isdisjoint(after)
    assert traffic.failures == []

    server.apply(pool(), function())
    assert {server.call(tenant=f"t{n}").instance for n in range(3)} == after


def test_a_running_request_ends_on_the_old_instance_while_new_ones_meet_the_new(up, tmp_path):
    server = up(pool(), function(env={"VERSION": "1"}))
    old = server.call(tenant="acme").json["pid"]
    with server.begin(f"/?until={tmp_path}/done", tenant="acme") as running:
        until(lambda: server.items("seats")[0]["inFlight"])

        server.apply(function(env={"VERSION": "2"}))

        assert server.call(tenant="acme").json["version"] == "2"
        assert [(i["pid"], i["inFlight"]) for i in server.instances("Draining")] == [(old, 1)]
        (tmp_path / "done").touch()
        assert running.recv(12) == b"HTTP/1.1 200"
    until(lambda: not alive(old))


def test_a_websocket_keeps_an_old_instance_only_until_drain_timeout(up):
    server = up(pool(), function(drainTimeout="300ms"))
    with connect(f"ws://127.0.0.1:{server.port}/fn/app/", proxy=None) as websocket:
        server.cli("restart", "function", "app")
        with pytest.raises(ConnectionClosed):
            websocket.recv(30)
    assert "DrainTimeout" in server.reasons()


def test_broken_code_is_reported_and_old_and_new_tenants_get_the_last_good_version(up):
    server = editable(up)
    with posting(server) as traffic:
        server.write("app/main.py", "def broken(:\n")
        until(lambda: server.ready("functions", "app")["reason"] == "StartFailed")
        assert "SyntaxError" in server.ready("functions", "app")["message"]
        assert server.call(tenant="newcomer").json["version"] == "1"
        traffic.let_through(10)

        server.write("app/main.py", code("2"))
        until(lambda: server.ready("functions", "app")["status"] == "True")
        assert server.call(tenant="newcomer").json["version"] == "2"
    assert traffic.failures == []
    assert "SyntaxError" in server.output


def test_the_last_good_version_may_never_have_been_asked_for_and_outlives_a_restart(up):
    server = up(pool(), function(env={"VERSION": "1"}), arguments=["--no-watch"])
    server.call()
    server.cli("delete", "seat", "app", "--tenant", "default")
    server.apply(function(env={"VERSION": "2"}))
    server.declare(pool(), function(code={"inline": "raise SystemExit"}))
    assert server.stop() == 0

    server.start()

    assert server.call().json["version"] == "2"


@pytest.mark.parametrize(
    ("broken", "plural", "name", "reason"),
    [
        (pool(preload=["no_such_module"]), "pools", "python", "StartFailed"),
        (function(pool="pyhton"), "functions", "app", "PoolNotFound"),
        (function(envFrom=[{"file": "missing.env"}]), "functions", "app", "StartFailed"),
    ],
)
def test_a_resource_that_cannot_work_leaves_the_last_good_one_serving(
    up, broken, plural, name, reason
):
    server = up(pool(), function())
    first = server.call(tenant="acme")

    refused = server.apply(broken, status=1)

    assert reason in refused.stderr
    assert server.ready(plural, name)["reason"] == reason
    if plural == "pools":
        until(lambda: "last good version of pool" in server.ready("functions", "app")["message"])
    assert server.call(tenant="acme").instance == first.instance
    assert [server.call(tenant=f"new-{n}").status for n in range(4)] == [200] * 4


def test_code_that_needs_its_pools_change_waits_for_that_pool(up):
    server = up(pool(), function())
    with posting(server) as traffic:
        needy = "import os\nos.environ['NEEDED']\n" + code("2")
        server.apply(pool(env={"NEEDED": "1"}), function(code={"inline": needy}))
        assert server.call(tenant="t0").json["version"] == "2"
    assert traffic.failures == []
    assert "StartFailed" not in server.reasons()


@pytest.mark.parametrize("changed", ["function", "pool"])
def test_an_edit_takes_effect_in_a_full_pool(up, changed):
    server = up(pool(maxInstances=3), function())
    with posting(server) as traffic:
        until(lambda: len(server.instances("Serving")) == 3)
        env = {"env": {"VERSION": "2"}}
        if changed == "pool":
            server.apply(pool(maxInstances=3, **env), function())
        else:
            server.apply(function(**env))
        assert {server.call(tenant=f"t{n}").json["version"] for n in range(3)} == {"2"}
    assert traffic.failures == []


def test_deleting_a_function_lets_its_running_request_end(up, tmp_path):
    server = up(pool(), function())
    pid = server.call().json["pid"]
    with server.begin(f"/?until={tmp_path}/done") as running:
        until(lambda: server.items("seats")[0]["inFlight"])

        server.cli("delete", "function", "app")

        until(lambda: server.call().status == 404)
        (tmp_path / "done").touch()
        assert running.recv(12) == b"HTTP/1.1 200"
    until(lambda: not alive(pid))


def test_a_rollout_goes_on_when_a_newcomer_takes_the_last_place(up, tmp_path):
    def version(number):
        return function(env={"VERSION": number}, idleTimeout="never")

    server = up(pool(maxInstances=4), version("1"))
    tenants = ["first", "second", "third"]
    for tenant in tenants:
        server.call(tenant=tenant)
    # The first to be replaced leaves its old instance draining, so the pool is full behind it.
    held = [server.begin(f"/?until={tmp_path}/{tenant}", tenant=tenant) for tenant in tenants]
    until(lambda: sum(seat["inFlight"] for seat in server.items("seats")) == 3)

    server.apply(version("2"), wait=False)
    until(lambda: server.instances("Draining"))
    with server.begin(tenant="newcomer") as newcomer:
        until(lambda: server.items("seats", tenant="newcomer"))
        for tenant, connection in zip(tenants, held, strict=True):
            (tmp_path / tenant).touch()
            with connection:
                assert connection.recv(12) == b"HTTP/1.1 200"
        assert newcomer.recv(12) == b"HTTP/1.1 200"

    until(lambda: server.ready("functions", "app")["status"] == "True")
    assert {server.call(tenant=tenant).json["version"] for tenant in tenants} == {"2"}
