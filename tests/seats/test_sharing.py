"""A pool at maxInstances."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import Traffic, function, pool, until

SLOW = """
import time

def app(environ, start_response):
    time.sleep(0.03)
    start_response("200 OK", [])
    return [b""]
"""


def shares(server):
    return Counter(instance["tenant"] for instance in server.instances("Serving"))


def seat(server, tenant):
    return next(iter(server.items("seats", tenant=tenant)), {})


def test_a_newcomer_takes_the_place_of_the_seat_that_has_been_idle_longest(up):
    server = up(pool(maxInstances=3), function(idleTimeout="never"))
    for tenant in "abca":
        server.call(tenant=tenant)

    assert server.call(tenant="d").status == 200

    assert set(shares(server)) == {"a", "c", "d"}
    assert "idle longest" in server.messages("Evicted", tenant="b")[0]


def test_a_newcomer_waits_for_one_request_of_a_flood_and_not_for_its_queue(up, tmp_path):
    server = up(pool(maxInstances=3), function(concurrency=1))
    running = [server.begin(f"/?until={tmp_path}/first", tenant="flood") for _ in range(3)]
    until(lambda: seat(server, "flood").get("inFlight") == 3)
    queued = [server.begin(f"/?until={tmp_path}/rest", tenant="flood") for _ in range(20)]
    until(lambda: seat(server, "flood")["queued"] == 20)

    with server.begin(tenant="newcomer") as newcomer:
        until(lambda: "maxInstances" in seat(server, "newcomer").get("message", ""))
        assert (
            "maxInstances" in server.cli("describe", "seat", "app", "--tenant", "newcomer").stdout
        )
        (tmp_path / "first").touch()
        assert newcomer.recv(12) == b"HTTP/1.1 200"

    assert shares(server) == {"flood": 2, "newcomer": 1}
    assert "holds most of it (3 instances)" in server.messages("Evicted", tenant="flood")[0]
    (tmp_path / "rest").touch()
    for connection in running + queued:
        with connection:
            assert connection.recv(12) == b"HTTP/1.1 200"


def test_a_seat_at_rest_does_not_give_up_its_instance_to_its_own_growth(up):
    hungry = function(scale={"targetMemory": "1Mi", "max": 2})
    server = up(pool(warm={"min": 1}, maxInstances=1), hungry)

    def claims_waiting():
        return server.items("pool-loads")[0]["waiting"]

    instance = server.call(tenant="large").instance
    until(lambda: server.call(tenant="large") and claims_waiting())
    until(lambda: not claims_waiting(), 60)

    assert "Evicted" not in server.reasons()
    assert server.call(tenant="large").instance == instance


def test_two_floods_come_to_share_a_pool_equally(up):
    server = up(pool(maxInstances=4), function(concurrency=1, code={"inline": SLOW}))

    def flood(tenant):
        return Traffic(lambda _: server.call(tenant=tenant, method="POST", body=b"x"), 8)

    with flood("first") as first:
        until(lambda: shares(server) == {"first": 4})
        with flood("second") as second:
            until(lambda: shares(server) == {"first": 2, "second": 2})
            second.let_through(50)
            assert len(server.messages("Evicted")) == 2
    assert first.failures == second.failures == []


def test_more_busy_tenants_than_places_all_get_turns(up):
    server = up(pool(maxInstances=2), function(code={"inline": SLOW}))
    served = Counter()

    def call(number):
        answer = server.call(tenant=f"t{number % 5}", method="POST", body=b"x")
        served[number % 5, answer.instance] += 1
        return answer

    with Traffic(call, 10) as traffic:
        until(lambda: min(Counter(t for t, _ in list(served))[n] for n in range(5)) >= 2)
        assert len(server.items("instances")) <= 2
    assert traffic.failures == []


def test_a_seat_that_is_to_give_way_has_no_request_cut_and_serves_on_if_nobody_waits(up, tmp_path):
    server = up(
        pool(maxInstances=1, warm={"min": 1}),
        function(drainTimeout="1ms"),
        function("hasty", queue={"timeout": "1s"}),
    )
    with server.begin(f"/?until={tmp_path}/done", tenant="busy") as running:
        (instance,) = until(lambda: server.instances("Serving"))

        refused = server.call(function="hasty")

        assert (refused.status, refused.error) == (503, "no-capacity")
        assert "maxInstances" in refused.json["detail"]
        assert server.call(tenant="busy").instance == instance["name"]
        (tmp_path / "done").touch()
        assert running.recv(12) == b"HTTP/1.1 200"


def test_sixty_tenants_at_once_pass_through_a_pool_of_four(up):
    server = up(pool(maxInstances=4), function())
    tenants = [f"tenant-{n}" for n in range(60)]

    with ThreadPoolExecutor(60) as threads:
        answers = list(threads.map(lambda t: server.call(tenant=t, method="POST"), tenants))

    assert [answer.json["tenant"] for answer in answers] == tenants
    assert len(server.messages("Claimed")) == 60
