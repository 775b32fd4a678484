"""A registry that is down, full, refusing, wrong or damaged costs no state."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import pool, until
from harness.registry_relay import Reply
from harness.sleepers import Hang, Seat, counter

DOWN = Reply(503, {"Retry-After": "0"})


@pytest.fixture(scope="module")
def server(module_up, registry):
    resources = pool(), counter(), counter("drowsy", idleTimeout="200ms")
    hasty = counter("hasty", queue={"timeout": "500ms"})
    return module_up(*resources, hasty, arguments=registry.arguments, env=registry.env)


@pytest.mark.parametrize("status", [503, 507, 403])
def test_a_seat_that_cannot_be_saved_lives_on_and_hibernates_later(server, faults, status):
    seat = Seat(server, f"stays-{status}", "drowsy")
    # The calls that begin its epoch are over once it has an instance that serves.
    reply = Reply(status, {"Retry-After": "0"})
    faults[seat] = lambda call: reply if call.method == "PUT" and seat.messages("Claimed") else None
    count = seat.add()

    until(lambda: seat.messages("SnapshotFailed"))

    assert seat.call().json["count"] == count
    faults.clear()
    seat.await_phase("Hibernated")
    assert seat.add() == count + 1


def test_a_seat_serves_while_its_save_hangs(server, faults):
    seat = Seat(server, "slow")
    instance = seat.call().instance
    faults[seat] = hang = Hang()
    with ThreadPoolExecutor() as threads:
        hibernating = threads.submit(seat.hibernate)
        until(hang.hangs.is_set)

        assert (seat.add(), seat.call().instance) == (1, instance)

        hang.release()
        hibernating.result()
    assert seat.add() == 2


@pytest.mark.parametrize(
    "reply", [DOWN, Reply(401), Reply(404), Reply(200, body=b"<html>"), Reply(200, body=b"{}")]
)
def test_only_a_definite_answer_of_the_right_store_starts_a_seat_empty(server, faults, reply):
    seat = Seat(server, f"wakes-{reply.status}-{len(reply.body)}")
    seat.add()
    seat.hibernate()
    faults.of_all = lambda call: reply

    refused = seat.call()

    assert (refused.status, refused.error) == (503, "snapshot-unavailable")
    assert refused.headers["Retry-After"]
    assert seat.instances == []
    faults.clear()
    assert seat.add() == 2


def test_a_wake_that_hangs_ends_in_the_same_error(server, faults):
    seat = Seat(server, "hangs", "hasty")
    faults[seat] = Hang()
    assert seat.call().error == "snapshot-unavailable"


def test_a_corrupt_snapshot_is_refused_and_left_in_place(server, registry, faults):
    seat = Seat(server, "corrupt")
    seat.add()
    manifests = []
    faults[seat] = lambda call: manifests.append(call.body) if b'"layers"' in call.body else None
    seat.hibernate()
    layers = next(
        m["layers"] for m in map(json.loads, reversed(manifests)) if m["layers"][0]["size"] > 2
    )
    digest = layers[0]["digest"].removeprefix("sha256:")
    (blob,) = registry.folder.glob(f"data/**/blobs/sha256/*/{digest}/data")
    sound = blob.read_bytes()
    blob.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))

    assert seat.call().error == "snapshot-unavailable"

    assert "do not match" in seat.messages("SnapshotCorrupt")[0]
    blob.write_bytes(sound)
    answer = until(lambda: (answer := seat.call()).status == 200 and answer)
    assert (answer.start, answer.json["count"]) == ("woken", 1)


def test_a_shutdown_that_cannot_save_keeps_the_workspace_for_the_next_start(up, registry, faults):
    server = up(pool(), counter("kept"), arguments=registry.arguments, env=registry.env)
    seat = Seat(server, "acme", "kept")
    seat.add()
    faults.of_all = lambda call: DOWN
    assert server.stop() == 0

    server.start(*registry.arguments)

    assert seat.add() == 2
    faults.clear()
    seat.hibernate()
    assert seat.add() == 3


def test_a_seat_whose_instance_was_lost_with_its_workspace_says_recovered(up, server, registry):
    seat = Seat(server, "moved")
    seat.add()
    seat.hibernate()
    seat.add()

    other = up(pool(), counter(), arguments=registry.arguments, env=registry.env)
    elsewhere = Seat(other, "moved")
    answer = elsewhere.call()

    assert (answer.start, answer.json["count"]) == ("recovered", 1)
    assert "was lost" in elsewhere.messages("Recovered")[0]
    # The first holder is fenced: what it saves from now on cannot win.
    assert seat.try_to_hibernate().status != 200
    until(lambda: not seat.instances)
    elsewhere.hibernate()
    assert elsewhere.call().json["count"] == 1


def test_a_seat_whose_save_hangs_serves_on_when_a_full_pool_wants_its_place(up, registry, faults):
    resources = pool(maxInstances=1, warm={"min": 1}), counter("full", snapshots={"every": "100ms"})
    server = up(*resources, arguments=registry.arguments, env=registry.env)
    holder, newcomer = Seat(server, "holder", "full"), Seat(server, "newcomer", "full")
    instance = holder.call().instance
    faults[holder] = hang = Hang()
    until(hang.hangs.is_set)

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(newcomer.add)
        until(lambda: holder.call().instance == instance and holder.report["message"])
        hang.release()
        assert waiting.result() == 1


def test_a_deletion_that_the_store_refused_is_finished_later(up, registry, faults):
    server = up(pool(), counter("half"), arguments=registry.arguments, env=registry.env)
    seat = Seat(server, "acme", "half")
    seat.add()
    faults[seat] = lambda call: None if call.method in ("GET", "HEAD") else Reply(403)
    server.kill(seat.call().json["pid"])
    until(lambda: seat.messages("SnapshotFailed"))

    assert seat.delete().status == 503
    assert seat.call().error == "snapshot-unavailable"

    faults.clear()
    assert seat.add() == 1
