import http.client

from websockets.sync.client import connect

from harness import alive, function, pool, until


def outlast_three_idle_periods(server):
    """Let another tenant be claimed and reaped three times."""
    for _ in range(3):
        pid = server.call(tenant="clock").json["pid"]
        until(lambda pid=pid: not alive(pid))


def test_an_idle_seat_is_reaped_and_its_next_request_claims_anew(up):
    server = up(pool(), function(idleTimeout="300ms"))
    first = server.call(tenant="acme")

    until(lambda: not alive(first.json["pid"]))
    until(lambda: not server.items("seats"))
    second = server.call(tenant="acme")

    assert second.json["served"] == 1
    assert second.start != "reused"
    assert server.reasons()[:3] == ["Claimed", "Reaped", "Claimed"]


def test_a_slow_request_a_websocket_and_an_event_stream_each_outlive_three_idle_periods(
    up, tmp_path
):
    server = up(pool(), function(idleTimeout="300ms"))
    done = tmp_path / "done"
    slow = server.begin(f"/?until={done}", tenant="slow")
    stream = server.begin(f"/?stream=1&until={done}", tenant="stream")
    headers = {"X-Hotseat-Tenant": "socket"}
    url = f"ws://127.0.0.1:{server.port}/fn/app/"
    with slow, stream, connect(url, additional_headers=headers, proxy=None) as websocket:
        until(lambda: len(server.instances("Serving")) == 3)
        busy = server.instances("Serving")

        outlast_three_idle_periods(server)

        assert [i["name"] for i in server.instances("Serving")] == [i["name"] for i in busy]
        websocket.send("still here")
        assert websocket.recv() == "still here"
        done.touch()
        assert slow.recv(12) == b"HTTP/1.1 200"
        events = http.client.HTTPResponse(stream)
        events.begin()
        assert events.read() == b"data: first\n\ndata: last\n\n"
    until(lambda: not any(alive(instance["pid"]) for instance in busy))


def test_a_silent_router_is_not_taken_for_an_idle_one(up):
    server = up(pool(), function(idleTimeout="1h"))
    first = server.call(tenant="acme")
    until(lambda: server.items("seats")[0]["inFlight"] == 0)
    (router,) = server.routers()

    with server.frozen(router.pid):
        server.apply(function(idleTimeout="1ms"), wait=False)
        # A round of the controller's work that needs no router.
        server.apply(pool(warm={"min": 3}))
        assert [i["name"] for i in server.instances("Serving")] == [first.instance]
    until(lambda: not alive(first.json["pid"]))


def test_a_seat_that_never_idles_stays(up):
    server = up(pool(), function(idleTimeout="300ms"), function("kept", idleTimeout="never"))
    first = server.call(function="kept")

    outlast_three_idle_periods(server)

    assert server.call(function="kept").instance == first.instance


def test_scale_min_holds_while_a_seat_is_in_use_and_no_longer(up, tmp_path):
    server = up(pool(), function(scale={"min": 2}, idleTimeout="500ms"))
    with server.begin(f"/?until={tmp_path}/done", tenant="acme"):
        until(lambda: len(server.instances("Serving")) == 2)
        (idle,) = (i for i in server.instances("Serving") if not i["inFlight"])
        assert server.call(tenant="acme").instance == idle["name"]

        server.kill(idle["pid"])
        until(lambda: len({i["name"] for i in server.instances("Serving")} - {idle["name"]}) == 2)
    until(lambda: not server.items("seats"))
