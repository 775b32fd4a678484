import contextlib
import itertools
import time

import pytest

from harness import Traffic, function, pool, until

# Stays busy, or large, for as long as a file exists.
HUNGRY = """
import os, threading, time

def eat():
    while True:
        hoard = b"x" * 80_000_000 if os.path.exists(os.environ["MEMORY"]) else None
        while os.path.exists(os.environ["CPU"]):
            pass
        while hoard and os.path.exists(os.environ["MEMORY"]):
            time.sleep(0.02)
        time.sleep(0.02)

threading.Thread(target=eat, daemon=True).start()

def app(environ, start_response):
    start_response("200 OK", [])
    return [b""]
"""


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(pool(warm={"min": 4}))


@pytest.fixture
def app(server, request, names=map("app-{}".format, itertools.count())):  # noqa: B008
    """A function of its own on the shared server."""
    made = App(server, next(names))
    yield made
    made.held.close()
    server.api("DELETE", f"/api/v1/functions/default/{made.name}")


class App:
    def __init__(self, server, name):
        self.server, self.name, self.held = server, name, contextlib.ExitStack()

    def apply(self, **spec):
        self.server.apply(function(self.name, **spec))

    def call(self, path="/", **more):
        return self.server.call(path, function=self.name, **more)

    def hold(self, count, file):
        begun = (self.server.begin(f"/?until={file}", function=self.name) for _ in range(count))
        return [*map(self.held.enter_context, begun)]

    def instances(self, phase="Serving"):
        return self.server.instances(phase, function=self.name)

    def seat(self):
        return next(iter(self.server.items("seats", function=self.name)), {})

    def messages(self, reason):
        return self.server.messages(reason, function=self.name)


def test_a_seat_follows_its_requests_in_flight_up_and_down_and_says_why(app, tmp_path):
    app.apply(scale={"targetInFlight": 2, "downAfter": "1h"})
    held = app.hold(7, tmp_path / "done")
    until(lambda: len(app.instances()) == 4)
    assert "to 4 instances: 7 in flight, at a target of 2 each" in app.messages("ScaledUp")[-1]

    (tmp_path / "done").touch()
    assert {connection.recv(12) for connection in held} == {b"HTTP/1.1 200"}
    until(lambda: not app.seat()["inFlight"])
    assert len(app.instances()) == 4

    app.apply(scale={"targetInFlight": 2, "downAfter": "200ms"})
    until(lambda: len(app.instances()) == 1)
    assert "from 4 to 1 instances" in app.messages("ScaledDown")[0]
    assert "0 in flight" in app.messages("ScaledDown")[0]


@pytest.mark.parametrize(
    ("what", "target"), [("CPU", {"targetCpu": "50m"}), ("MEMORY", {"targetMemory": "60Mi"})]
)
def test_a_seat_follows_what_its_processes_consume(app, tmp_path, what, target):
    env = {name: str(tmp_path / name) for name in ("CPU", "MEMORY")}
    app.apply(code={"inline": HUNGRY}, env=env, scale={"max": 2, "downAfter": 0, **target})
    assert app.call().status == 200

    (tmp_path / what).touch()
    until(lambda: len(app.instances()) == 2)
    (tmp_path / what).unlink()
    until(lambda: len(app.instances()) == 1)

    assert f"{what.lower()} " in app.messages("ScaledUp")[0].lower()


def test_scaling_down_takes_the_idle_instances_and_leaves_the_busy_one(app, tmp_path):
    app.apply(scale={"min": 3})
    app.call()
    until(lambda: len(app.instances()) == 3)
    # Each goes to the least loaded, so the one that stays open is on the newest instance.
    for count, name in enumerate(("first", "second", "last"), start=1):
        app.hold(1, tmp_path / name)
        until(lambda count=count: app.seat()["inFlight"] == count)
    (tmp_path / "first").touch()
    (tmp_path / "second").touch()
    until(lambda: app.seat()["inFlight"] == 1)
    (busy,) = [i["name"] for i in app.instances() if i["inFlight"]]

    app.apply(scale={"min": 1})

    until(lambda: app.seat()["instances"] == [busy])
    assert [i["name"] for i in app.instances()] == [busy]


def test_a_load_that_comes_and_goes_fails_no_request_however_long_each_runs(app, tmp_path):
    # Instances that drain count against `max`, and a request that is held keeps one draining.
    app.apply(scale={"targetInFlight": 1, "max": 12, "downAfter": 0})
    long_ones = []
    with Traffic(lambda _: app.call(method="POST", body=b"x"), 1) as traffic:
        for wave in range(3):
            burst = app.hold(4, tmp_path / f"wave-{wave}")
            until(lambda: len(app.instances()) >= 4)
            long_ones += app.hold(wave < 2, tmp_path / "end")
            (tmp_path / f"wave-{wave}").touch()
            assert {connection.recv(12) for connection in burst} == {b"HTTP/1.1 200"}
            until(lambda: len(app.instances()) < 4)
    (tmp_path / "end").touch()
    assert {connection.recv(12) for connection in long_ones} == {b"HTTP/1.1 200"}
    assert traffic.failures == []


@pytest.mark.parametrize(
    ("policy", "claims"), [({"scale": {"targetInFlight": 1}}, 1), ({"concurrency": 1}, 4)]
)
def test_a_slow_claim_does_not_cause_more_claims(app, tmp_path, policy, claims):
    app.apply(env={"HOLD_START": str(tmp_path)}, **policy)
    app.call(tenant="shows-that-it-starts")
    (tmp_path / "default").touch()

    for count in (10, 20, 30):
        app.hold(10, tmp_path)
        until(lambda count=count: app.seat()["queued"] == count)
        until(lambda: len(app.server.instances("Warm")) == 4)

    assert len(app.instances("Claimed")) == claims
    assert app.seat()["message"] == "an instance is starting"


def test_a_rollout_replaces_one_instance_after_another_the_new_before_the_old(app):
    def version(number):
        return {"env": {"VERSION": number}, "scale": {"min": 3, "max": 3}}

    app.apply(**version("1"))
    app.call()
    old = {i["name"] for i in until(lambda: len(app.instances()) == 3 and app.instances())}
    before = len(app.server.reasons(function=app.name))
    sizes = []

    def call_and_count(_):
        sizes.append(len(app.seat()["instances"]))
        return app.call(method="POST", body=b"x")

    with Traffic(call_and_count, 2) as traffic:
        app.apply(**version("2"))

    assert app.server.reasons(function=app.name)[before:] == ["Claimed", "Replaced"] * 3
    assert old.isdisjoint(i["name"] for i in app.instances())
    assert set(sizes) <= {3, 4}
    assert traffic.failures == []


def test_a_change_of_policy_replaces_nothing(app):
    app.apply()
    first = app.call().instance

    app.apply(concurrency=2, idleTimeout="auto", scale={"max": 3, "targetInFlight": 5})
    app.server.apply(pool(warm={"min": 4, "max": 4, "downAfter": "1m"}, maxInstances=100))

    assert app.call().instance == first
    assert app.server.reasons(function=app.name) == ["Claimed"]


def test_work_that_its_caller_has_long_left_costs_its_instance_and_not_its_seat(app, tmp_path):
    app.apply(concurrency=1, scale={"max": 1}, drainTimeout="300ms")
    (abandoned,) = app.hold(1, tmp_path / "never")
    (stuck,) = until(lambda: [i["name"] for i in app.instances() if i["inFlight"]])
    abandoned.close()

    answer = app.call()

    assert answer.status == 200
    assert answer.instance != stuck
    assert "whose caller left" in app.messages("InstanceLost")[0]


def test_auto_releases_a_periodic_seat_and_claims_again_ahead_of_its_request(app):
    app.apply(idleTimeout="auto")
    period, began, answers = 5, time.monotonic(), []
    # The pauses are the load under test.
    while not app.messages("Expected"):
        assert len(answers) < 12
        answers.append(app.call())
        time.sleep(began + period * len(answers) - time.monotonic())

    ahead = app.call()

    assert ahead.start == "reused"
    assert ahead.instance != answers[-1].instance
    assert "none is likely soon" in app.messages("Reaped")[0]
