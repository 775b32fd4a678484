import pytest

from harness import function, pool, until


@pytest.fixture(scope="module")
def server(module_up):
    names = ("counted", "streamed", "again", "charted", "scaled")
    functions = [function(name) for name in names[:-1]]
    scaled = function("scaled", concurrency=1, scale={"max": 2}, state="none")
    slow = function("slow", timeout="200ms")
    return module_up(pool(), *functions, scaled, slow, arguments=("--workers", "2"))


def activity(server, name, requests):
    def counted():
        [found] = server.items("activity", function=name)
        return found["recent"]["requests"] >= requests and found

    return until(counted)


def test_requests_are_counted_once_over_all_routers_as_their_callers_saw_them(server):
    answers = [server.call(tenant=t, function="counted") for t in "aabaab"]
    answers.append(server.call("/?status=503", "a", function="counted"))

    found = activity(server, "counted", 7)

    recent, starts = found["recent"], [answer.start for answer in answers]
    assert (recent["requests"], recent["errors"]) == (7, 1)
    assert recent["starts"] == {start: starts.count(start) for start in starts}
    # Five, but for requests that reached the other router before the news of their instance.
    assert found["reuse"] == recent["starts"]["reused"] / 7
    assert (found["seats"], found["instances"]) == (2, 2)
    assert 0 < recent["p50"] <= recent["p99"]


def test_hotseats_own_answer_is_an_error_and_no_reuse(server, tmp_path):
    assert server.call(f"/?until={tmp_path}/never", function="slow").error == "timeout"

    found = activity(server, "slow", 1)

    assert (found["recent"]["errors"], found["recent"]["p50"], found["reuse"]) == (1, None, None)


def test_an_open_stream_is_in_flight_and_is_counted_when_it_ends(server, tmp_path):
    with server.begin(f"/?stream=1&until={tmp_path}/end", "a", "streamed") as connection:
        connection.recv(1)
        until(lambda: server.api("GET", "/api/v1/overview").json["inFlight"] == 1)
        assert sorted(router["inFlight"] for router in server.items("routers")) == [0, 1]
        assert activity(server, "streamed", 0)["recent"]["requests"] == 0

    assert activity(server, "streamed", 1)["recent"]["errors"] == 0


def test_a_function_that_is_declared_again_counts_from_nothing(server):
    for _ in range(3):
        server.call(function="again")
    activity(server, "again", 3)
    server.call(function="again")  # Its router has yet to report it.
    server.api("DELETE", "/api/v1/functions/default/again")
    until(lambda: server.call(function="again").status == 404)
    server.apply_now(function("again"))

    until(lambda: server.call(function="again").status != 404)

    assert activity(server, "again", 1)["recent"]["requests"] == 1


def test_the_history_has_every_step_with_its_requests_and_idle_time(server):
    server.call(function="charted")

    def charted():
        samples = server.items("history")
        return any(s["requests"] for s in samples) and samples[-1]["idleSeconds"] and samples

    samples = until(charted)
    assert [s["time"] for s in samples] == sorted({s["time"] for s in samples})
    assert {s["seconds"] for s in samples} == {5}
    until(lambda: server.items("history")[-1]["warmSeconds"] == 2 * 5)
    assert server.api("GET", "/api/v1/history?function=missing").status == 404


def test_a_seat_says_why_it_last_scaled(server, tmp_path):
    path = f"/?until={tmp_path}/end"
    with server.begin(path, "a", "scaled"), server.begin(path, "a", "scaled"):
        until(lambda: len(server.instances("Serving", function="scaled")) == 2)
        [seat] = server.items("seats", function="scaled")
        (tmp_path / "end").touch()

    assert "to 2 instances" in seat["scaling"]
    assert "at concurrency 1" in seat["scaling"]


def test_one_machine_has_one_controller_with_the_whole_ring(server):
    assert server.items("controllers") == [
        {"name": "local", "share": 1, "answering": True, "linked": True, "routers": 2}
    ]


def test_events_can_be_paged_from_the_newest_and_searched(server):
    for tenant in ("Needle-1", "needle-2", "needle-3"):
        server.call(tenant=tenant, function="charted")
    until(lambda: len(server.items("events", search="NEEDLE")) == 3)

    first = server.api("GET", "/api/v1/events?search=needle&order=newest&limit=2").json
    rest = server.items("events", search="needle", order="newest", cursor=first["cursor"])

    assert [e["tenant"] for e in first["items"] + rest] == ["needle-3", "needle-2", "Needle-1"]
    assert server.api("GET", "/api/v1/events?order=sideways").status == 400
