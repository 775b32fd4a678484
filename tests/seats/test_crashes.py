import signal
import socket
import sys

from harness import alive, function, pool, until


def test_a_dead_instance_is_replaced_by_the_next_request(up):
    server = up(pool(), function())
    first = server.call(tenant="acme")

    server.kill(first.json["pid"])
    second = server.call(tenant="acme", method="POST", body=b"once")

    assert (second.status, second.json["served"], second.json["size"]) == (200, 1, 4)
    assert second.start != "reused"
    (lost,) = (e for e in server.items("events") if e["reason"] == "InstanceLost")
    assert lost["instance"] == first.instance


def test_a_request_that_kills_its_instance_fails_alone(up):
    server = up(pool(), function())

    answer = server.call("/?print=last-words&exit=3", method="POST")

    assert (answer.status, answer.error) == (502, "instance-failed")
    # Until a dying process has closed its listener, a request can still be sent into it.
    (lost,) = until(lambda: server.messages("InstanceLost"))
    assert server.call().status == 200
    assert server.messages("InstanceLost") == [lost]
    assert "exited with status 3" in lost
    assert "last-words" in lost


def test_a_process_that_outlives_its_server_is_replaced(up, tmp_path):
    server_code = (
        "import http.server, os, time\n"
        "address = '127.0.0.1', int(os.environ['PORT'])\n"
        "with http.server.HTTPServer(address, http.server.SimpleHTTPRequestHandler) as server:\n"
        "    server.handle_request()  # The probe.\n"
        "    server.handle_request()\n"
        "open(os.environ['CLOSED'], 'w').close()\n"
        "time.sleep(100)\n"
    )
    closed = tmp_path / "closed"
    once = function(
        code={"inline": server_code},
        command=[sys.executable, "main.py"],
        env={"CLOSED": str(closed)},
    )
    server = up(pool(runtime="exec"), once)
    first = server.call()
    until(closed.exists)

    second = server.call()

    assert (first.status, second.status) == (200, 200)
    assert second.instance != first.instance


def test_after_sigkill_the_ports_are_free_and_the_next_start_adopts_what_lives(up):
    server = up(pool(), function())
    kept, doomed = server.call(tenant="kept"), server.call(tenant="doomed")
    until(lambda: len(server.instances("Warm")) == 2)
    warm = {i["pid"] for i in server.instances("Warm")}
    (router,) = server.routers()

    server.stop(signal.SIGKILL)
    until(lambda: not alive(router.pid))
    for port in (server.port, server.api_port):
        socket.create_server(("127.0.0.1", port)).close()
    server.kill(doomed.json["pid"])
    server.start()

    again = server.call(tenant="kept")
    assert (again.instance, again.start, again.json["served"]) == (kept.instance, "reused", 2)
    assert server.call(tenant="doomed").json["pid"] in warm
    pids = [instance["pid"] for instance in server.items("instances") if instance["pid"]]
    assert server.stop() == 0
    assert not any(map(alive, pids))


def test_an_adopted_seat_is_reaped_when_idle_and_replaced_if_its_code_changed(up):
    server = up(pool(), function(), function("brief"))
    stale, idle = server.call(), server.call(function="brief")
    server.stop(signal.SIGKILL)

    server.declare(pool(), function(env={"VERSION": "2"}), function("brief", idleTimeout="300ms"))
    server.start()

    until(lambda: not alive(stale.json["pid"]) and not alive(idle.json["pid"]))
    assert server.call().json["version"] == "2"


def test_a_claim_that_a_crash_cut_short_is_not_served(up, tmp_path):
    (hold := tmp_path / "acme").touch()
    server = up(pool(), function(env={"HOLD_START": str(tmp_path)}))
    with server.begin(tenant="acme"):
        (claimed,) = until(lambda: server.instances("Claimed"))
        server.stop(signal.SIGKILL)
    hold.unlink()

    server.start()

    assert server.call(tenant="acme").instance != claimed["name"]
    until(lambda: not alive(claimed["pid"]))


def test_a_killed_router_is_replaced_and_its_requests_hold_nothing(up, tmp_path):
    server = up(pool(), function(idleTimeout="300ms"), function("kept"))
    kept = server.call(function="kept")
    with server.begin(f"/?until={tmp_path}/never"):
        (busy,) = until(lambda: [i for i in server.items("instances") if i["inFlight"]])
        (router,) = server.routers()

        server.kill(router.pid)

        assert server.call(function="kept").instance == kept.instance
        until(lambda: not alive(busy["pid"]))


def test_warm_requests_are_served_while_the_controller_is_frozen(up):
    server = up(pool(), function())
    first = server.call()

    with server.frozen(server.process.pid):
        assert {server.call().instance for _ in range(10)} == {first.instance}
