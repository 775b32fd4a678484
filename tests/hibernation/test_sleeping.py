"""A seat's life with the default store."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Traffic, pool, until
from harness.sleepers import Seat, counter


@pytest.fixture(scope="module")
def server(module_up):
    return module_up(
        pool(),
        counter(),
        counter("drowsy", idleTimeout="200ms"),
        counter("diligent", snapshots={"every": "200ms", "keep": 2}),
        counter("small", idleTimeout="200ms", snapshots={"maxSize": "1Mi"}),
        counter("mortal", snapshots={"expireAfter": "1s"}),
    )


def test_ten_rounds_of_write_hibernate_and_wake_keep_every_write(server):
    seat = Seat(server, "ten/rounds ü")
    assert seat.call().start in ("claimed", "cold")
    for number in range(1, 11):
        assert seat.add() == number
        seat.hibernate()
        assert (seat.report["phase"], seat.instances) == ("Hibernated", [])
        woken = seat.call()
        assert (woken.start, woken.json["count"], woken.json["stops"]) == ("woken", number, number)


def test_an_idle_seat_hibernates_and_holds_nothing_until_its_next_request(server):
    seat = Seat(server, "acme", "drowsy")
    seat.add()

    seat.await_phase("Hibernated")

    assert seat.instances == []
    assert seat.report["snapshotBytes"] > 0
    assert (seat.call().start, seat.add()) == ("woken", 2)


def test_a_stateful_function_wants_a_tenant(server):
    assert server.call().error == "bad-tenant"


def test_requests_that_come_while_it_hibernates_wait_and_are_answered(server):
    seat = Seat(server, "busy")
    with Traffic(lambda _: seat.call(method="POST")) as traffic:
        for _ in range(4):
            seat.hibernate()
            traffic.let_through(10)
    assert traffic.failures == []
    counts = sorted(answer.json["count"] for answer in traffic.answers)
    assert counts == [*range(1, len(counts) + 1)]
    assert len({answer.instance for answer in traffic.answers}) == 5


def test_the_workspace_of_an_instance_that_crashed_is_used(server):
    seat = Seat(server, "crashes")
    seat.add()
    seat.hibernate()
    seat.add()

    server.kill(seat.call().json["pid"])

    answer = seat.call()
    assert (answer.start, answer.json["count"]) == ("woken", 2)


def test_a_changed_workspace_is_saved_while_awake_and_only_the_last_few_are_kept(server):
    seat = Seat(server, "acme", "diligent")
    instance = seat.call().instance
    for _ in range(4):
        before = len(seat.messages("Saved"))
        seat.add()
        until(lambda before=before: len(seat.messages("Saved")) > before)

    until(lambda: len(seat.command("GET", "snapshots").json["items"]) == 2)
    assert seat.call().instance == instance
    assert seat.report["lastSnapshotAt"]


def test_a_workspace_past_max_size_keeps_its_seat_awake_and_says_so(server):
    seat = Seat(server, "acme", "small")
    instance = seat.call("/?ballast=2000000").instance

    until(lambda: "SnapshotFailed" in seat.report["message"])

    assert "maxSize" in seat.messages("SnapshotFailed")[0]
    assert seat.call("/?ballast=1").instance == instance
    seat.await_phase("Hibernated")


def test_a_seat_that_sleeps_for_too_long_expires_and_one_that_is_awake_does_not(server):
    sleeper, awake = Seat(server, "sleeper", "mortal"), Seat(server, "awake", "mortal")
    for seat in (awake, sleeper):
        seat.add()
        seat.hibernate()
        awake.call()

    until(lambda: sleeper.messages("Expired"))

    awake.hibernate()
    assert (awake.add(), sleeper.add()) == (2, 1)


def test_state_outlives_a_change_of_code_and_a_version_that_fails_leaves_no_writes(server):
    server.apply(counter("changing", env={"VERSION": "1"}))
    seat = Seat(server, "acme", "changing")
    with Traffic(lambda _: seat.call(method="POST"), 2) as traffic:
        server.apply(counter("changing", env={"VERSION": "2"}))
        assert seat.call().json["version"] == "2"

        refused = server.apply(counter("changing", env={"VERSION": "3", "SPOIL": ".+"}), status=1)

        assert "told to fail" in refused.stderr
        assert seat.call().json["version"] == "2"
        traffic.let_through(10)
    assert traffic.failures == []
    assert seat.call().json["count"] == len(traffic.answers)
    assert "recovered" not in {answer.start for answer in traffic.answers}


def test_a_version_that_fails_on_one_seats_data_leaves_that_seat_on_the_old_one(server):
    server.apply(counter("picky", env={"VERSION": "1"}))
    fine, odd = Seat(server, "fine", "picky"), Seat(server, "odd", "picky")
    odd.add()
    odd.hibernate()
    fine.add()
    server.apply(counter("picky", env={"VERSION": "2", "SPOIL": "odd"}))

    answer = odd.call()

    assert (answer.json["version"], answer.json["count"]) == ("1", 1)
    assert fine.call().json["version"] == "2"


def test_a_shutdown_hibernates_and_snapshots_outlive_their_function(up):
    server = up(pool(), counter())
    seat = Seat(server, "acme")
    seat.add()
    assert server.stop(signal.SIGINT) == 0

    server.start()
    assert seat.report["phase"] == "Hibernated"
    assert (seat.call().json["stops"], seat.add()) == (1, 2)
    server.cli("delete", "function", "app")
    seat.await_phase("Hibernated")
    server.apply(counter())

    assert seat.add() == 3


@pytest.mark.timeout(400)
def test_250_tenants_take_turns_on_8_instances_and_every_counter_is_right(up):
    server = up(pool(maxInstances=8), counter())
    seats = [Seat(server, f"tenant-{number}") for number in range(250)]

    with ThreadPoolExecutor(16) as threads:
        assert [*threads.map(Seat.add, seats)] == [1] * 250
        assert [*threads.map(Seat.add, seats)] == [2] * 250

    assert len(server.items("instances")) <= 8
    assert len(server.items("seats", limit=500)) == 250


FLASK = """
import atexit, pathlib, time, flask

app = flask.Flask(__name__)
visits = pathlib.Path(app.instance_path, "visits")
visits.parent.mkdir(exist_ok=True)
atexit.register(lambda: visits.write_text(visits.read_text() + " ended "))

@app.route("/")
def visit():
    time.sleep(float(flask.request.args.get("work", 0)))
    with visits.open("a") as file:
        file.write(".")
    return visits.read_text()
"""


def test_flasks_instance_folder_is_saved_once_abandoned_work_and_the_app_have_ended(server):
    server.apply(counter("flask", code={"inline": FLASK}))
    seat = Seat(server, "acme", "flask")
    assert seat.call().body == b"."
    # Longer than an instance waits for abandoned work before it shuts its app down.
    with server.begin("/?work=4", "acme", "flask"):
        until(lambda: seat.report["inFlight"])

    seat.hibernate()

    assert seat.call().body == b".. ended ."


def test_applying_warns_of_a_database_that_would_not_be_saved(server):
    server.write("site/site/settings.py", "NAME = BASE_DIR / 'db.sqlite3'")
    server.write("site/notes.db", "")

    said = server.apply(counter("site", code={"path": "site"}), wait=False).stderr

    assert '"notes.db" is part of its code' in said
    assert "HOTSEAT_WORKSPACE" in said


def test_a_hibernation_counts_as_one_of_the_states_that_are_kept(server):
    seat = Seat(server, "kept")
    for _ in range(4):
        seat.add()
        seat.hibernate()

    states = seat.command("GET", "snapshots").json["items"]

    assert [state["tag"].partition("-")[0] for state in states] == ["4", "3", "2"]


COUNTING = """
import gc, os, signal

def count(*_):
    gc.collect()
    keys = sum(type(each).__name__ == "SeatKey" for each in gc.get_objects())
    os.write(1, b"seats remembered: %d " % keys)

signal.signal(signal.SIGUSR1, count)
"""


def test_a_controller_remembers_nothing_of_a_seat_that_sleeps(up):
    files = {"counting/sitecustomize.py": COUNTING}
    server = up(pool(), counter(), files=files, env={"PYTHONPATH": "counting"})

    def remembered():
        before = server.output.count("seats remembered:")
        server.process.send_signal(signal.SIGUSR1)
        until(lambda: server.output.count("seats remembered:") > before)
        return int(server.output.rpartition("seats remembered:")[2].split()[0])

    seats = [Seat(server, f"tenant-{number}") for number in range(10)]
    for seat in seats:
        seat.add()
    assert remembered() >= 10

    for seat in seats:
        seat.hibernate()

    # A thread or a task may still hold its last piece of work.
    until(lambda: remembered() <= 2)
