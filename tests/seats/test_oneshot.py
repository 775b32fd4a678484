from harness import alive, function, pool, until


def running(server):
    return [instance for instance in server.instances("Serving") if instance["inFlight"]]


def test_each_request_has_a_fresh_instance_that_ends_with_it(up):
    server = up(pool(), function(oneshot=True))

    answers = [server.call(tenant="acme") for _ in range(4)]

    assert [answer.json["served"] for answer in answers] == [1] * 4
    assert len({answer.instance for answer in answers}) == 4
    assert "reused" not in {answer.start for answer in answers}
    until(lambda: not any(alive(answer.json["pid"]) for answer in answers))
    until(lambda: not server.items("seats"))


def test_requests_run_side_by_side_up_to_scale_max_and_the_rest_wait(up, tmp_path):
    server = up(pool(), function(oneshot=True, scale={"max": 3}), arguments=["--workers", "2"])

    callers = [server.begin(f"/?until={tmp_path}/done") for _ in range(5)]
    until(lambda: [(s["inFlight"], s["queued"]) for s in server.items("seats")] == [(3, 2)])
    until(lambda: "scale.max" in server.items("seats")[0]["message"])
    assert [instance["inFlight"] for instance in server.instances("Serving")] == [1, 1, 1]
    (tmp_path / "done").touch()

    for caller in callers:
        with caller:
            assert caller.recv(12) == b"HTTP/1.1 200"
    until(lambda: server.reasons().count("Claimed") == 5)


def test_the_instance_goes_when_its_caller_leaves_at_any_point(up, tmp_path):
    (tmp_path / "loading").touch()
    server = up(pool(), function(oneshot=True, env={"HOLD_START": str(tmp_path)}))

    with server.begin(tenant="loading"), server.begin(f"/?until={tmp_path}/never"):
        (loading,) = until(lambda: server.instances("Claimed", tenant="loading"))
        (busy,) = until(lambda: running(server))

    until(lambda: not alive(loading["pid"]) and not alive(busy["pid"]))


def test_the_instance_is_found_when_its_router_dies(up, tmp_path):
    server = up(pool(), function(oneshot=True))

    with server.begin(f"/?until={tmp_path}/never"):
        (busy,) = until(lambda: running(server))
        server.kill(server.routers()[0].pid)
        until(lambda: not alive(busy["pid"]))


def test_code_that_cannot_load_fails_a_oneshot_request_by_name(up):
    server = up(pool(), function(oneshot=True, code={"inline": "raise KeyError"}))

    assert {server.call().error for _ in range(10)} == {"start-failed"}


def test_a_function_can_turn_oneshot_and_back(up):
    server = up(pool(), function())
    kept = server.call()

    server.apply(function(oneshot=True))
    assert [server.call().json["served"] for _ in range(2)] == [1, 1]
    until(lambda: not alive(kept.json["pid"]))

    server.apply(function())
    assert [server.call().json["served"] for _ in range(2)] == [1, 2]
