import http.client

import pytest

from harness import Answer, function, pool, until


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    return tmp_path_factory.mktemp("held")


@pytest.fixture(scope="module")
def server(module_up, held):
    env = {"HOLD_START": str(held)}
    return module_up(
        pool(),
        pool("empty", warm={"min": 0}),
        function(),
        function("cold", pool="empty"),
        function("hasty", timeout="100ms"),
        function("broken", code={"inline": "raise ValueError('private')"}),
        function("small", env=env, queue={"size": 2}),
        function("impatient", env=env, queue={"timeout": "200ms"}),
    )


def answer_to(connection):
    with connection:
        response = http.client.HTTPResponse(connection)
        response.begin()
        return Answer(response.status, response.headers, response.read())


def assert_problem(answer, status, code, mentions):
    assert (answer.status, answer.error) == (status, code)
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert (answer.json["status"], answer.json["code"]) == (status, code)
    assert mentions in answer.json["detail"]
    assert answer.headers["Retry-After"] == ("1" if status in (429, 503) else None)


def test_unreadable_requests_are_told_why(server):
    no_host = answer_to(server.connect(b"GET / HTTP/1.1\r\n\r\n"))
    assert_problem(no_host, 400, "bad-request", "Host")
    assert_problem(server.call(tenant="x" * 254), 400, "bad-tenant", "253 bytes")
    assert_problem(server.call(function="nope"), 404, "unknown-function", "hotseat get functions")
    assert_problem(server.call(headers={"A": "a" * 65536}), 431, "headers-too-large", "64 KiB")


def test_a_head_just_within_the_limit_reaches_the_app(server):
    assert server.call(headers={"A": "a" * 65400}).status == 200


def test_a_function_that_cannot_start_keeps_its_traceback_from_callers(server):
    answer = server.call(function="broken")
    assert_problem(answer, 502, "start-failed", "hotseat describe")
    assert b"private" not in answer.body


def test_an_instance_that_dies_under_a_request_is_named(server):
    answer = server.call("/?exit=1", "doomed", method="POST")
    assert_problem(answer, 502, "instance-failed", answer.instance)
    assert answer.start in ("claimed", "cold")


def test_a_response_that_does_not_begin_in_time_is_504(server, release):
    assert_problem(server.call(f"/?until={release}", function="hasty"), 504, "timeout", "100ms")


def test_a_request_that_waited_for_a_new_instance_is_cold(server):
    assert [server.call(function="cold").start for _ in range(2)] == ["cold", "reused"]


def test_a_full_queue_refuses_only_its_own_seats_next_request(server, held):
    (held / "slow").touch()
    waiting = [server.begin(tenant="slow", function="small") for _ in range(2)]
    until(lambda: [seat["queued"] for seat in server.items("seats", tenant="slow")] == [2])

    assert_problem(server.call(tenant="slow", function="small"), 429, "queue-full", "queue.size")
    assert server.call(tenant="quick", function="small").status == 200

    (held / "slow").unlink()
    assert [answer_to(connection).status for connection in waiting] == [200, 200]


def test_a_request_waits_no_longer_than_the_queues_timeout(server, held):
    (held / "late").touch()
    waiting = [server.begin(tenant="late", function="impatient") for _ in range(2)]
    for connection in waiting:
        assert_problem(answer_to(connection), 503, "no-capacity", "200ms")
    (held / "late").unlink()
    assert until(lambda: server.call(tenant="late", function="impatient").json.get("served")) == 1
