"""Commands and Hibernations that meet on one seat, or behind a call that hangs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import pool, until
from harness.registry_relay import Reply
from harness.sleepers import Hang, Seat, counter, hibernation


@pytest.fixture(scope="module")
def server(module_up, registry):
    arguments = [*registry.arguments, "--hibernation-concurrency", "1"]
    return module_up(pool(), counter(), arguments=arguments, env=registry.env)


def status(server, name):
    return server.api("GET", f"/api/v1/hibernations/default/{name}").json.get("status", {})


def await_phase(server, name, phase):
    until(lambda: status(server, name).get("phase") == phase)


def remove(server, name):
    server.api("DELETE", f"/api/v1/hibernations/default/{name}")
    until(lambda: server.api("GET", f"/api/v1/hibernations/default/{name}").status == 404)


def is_manifest_put(call):
    return call.method == "PUT" and "/manifests/" in call.target


def test_a_hibernation_holds_its_seat_until_its_desire_is_wake(server):
    seat = Seat(server, "held")
    seat.add()

    server.apply(hibernation("held", "held"))

    newest = seat.command("GET", "snapshots").json["items"][0]["tag"]
    assert (status(server, "held")["phase"], status(server, "held")["snapshot"]) == (
        "Hibernated",
        newest,
    )
    refused = seat.call()
    assert (refused.status, refused.error, seat.instances) == (503, "held", [])
    server.apply(hibernation("held", "held", desire="Wake"))
    assert (status(server, "held")["phase"], len(seat.instances)) == ("Awake", 1)
    assert seat.add() == 2
    assert seat.messages("HibernationHibernated")


def test_of_two_on_one_seat_the_older_rules_and_the_younger_cannot_delete_its_state(server):
    seat = Seat(server, "twice")
    seat.add()
    server.apply(hibernation("older", "twice"))

    younger = hibernation("younger", "twice", desire="Wake", deletionPolicy="Delete")
    assert "older" in server.apply(younger, status=1).stderr
    assert seat.call().error == "held"
    remove(server, "younger")
    remove(server, "older")

    assert seat.add() == 2


@pytest.mark.parametrize(("tenant", "count"), [("erased", 1), ("unreachable", 2)])
def test_deletion_policy_delete_removes_the_state_and_a_failing_store_blocks_nothing(
    server, faults, tenant, count
):
    seat = Seat(server, tenant)
    seat.add()
    server.apply(hibernation(tenant, tenant, deletionPolicy="Delete"))
    if tenant == "unreachable":
        faults[seat] = lambda call: Reply(403)

    remove(server, tenant)

    faults.clear()
    assert seat.add() == count
    assert bool(seat.messages("SnapshotsKept")) == (tenant == "unreachable")


def test_a_hibernation_that_failed_is_tried_again(server, faults):
    seat = Seat(server, "retried")
    seat.add()
    faults[seat] = lambda call: Reply(403)
    server.apply(hibernation("retried", "retried"), wait=False)
    await_phase(server, "retried", "Failed")
    assert len(seat.instances) == 1

    faults.clear()

    await_phase(server, "retried", "Hibernated")


def test_one_registry_call_that_hangs_delays_no_other_resource_even_with_one_worker(server, faults):
    stuck, others = Seat(server, "stuck"), [Seat(server, f"other-{n}") for n in range(3)]
    for seat in (stuck, *others):
        seat.add()
    faults[stuck] = hang = Hang()
    server.apply(hibernation("stuck", "stuck"), wait=False)
    until(hang.hangs.is_set)

    server.apply(*(hibernation(seat.tenant, seat.tenant) for seat in others))

    assert status(server, "stuck")["phase"] == "Hibernating"
    hang.release()
    await_phase(server, "stuck", "Hibernated")


def test_opposing_desires_take_turns_and_nothing_says_hibernated_without_a_snapshot(server, faults):
    seat = Seat(server, "torn")
    seat.add()
    faults[seat] = hang = Hang(when=is_manifest_put)
    server.apply(hibernation("torn", "torn"), wait=False)
    until(hang.hangs.is_set)

    with ThreadPoolExecutor() as threads:
        hibernating, deleting = threads.submit(seat.try_to_hibernate), threads.submit(seat.delete)
        assert seat.command("POST", "seats/wake").status == 409
        # These take far longer than an unlocked command needs to reach the registry.
        bystander = Seat(server, "bystander")
        bystander.add()
        bystander.hibernate()
        assert hang.calls_meanwhile == []
        hang.release()
        assert deleting.result().status == 200
        assert status(server, "torn")["phase"] != "Hibernated"
        assert hibernating.result().status in (200, 404)

    until(lambda: server.ready("hibernations", "torn")["reason"] == "NothingToSave")
    assert seat.report == {}


@pytest.mark.parametrize("step", ["/tags/", "/manifests/", "/blobs/sha256"])
def test_a_seat_that_is_deleted_during_its_wake_stays_gone(server, faults, step):
    seat = Seat(server, f"doomed{step}")
    seat.add()
    seat.hibernate()
    method = "PUT" if step == "/manifests/" else "GET"
    faults[seat] = hang = Hang(when=lambda call: call.method == method and step in call.target)

    with ThreadPoolExecutor() as threads:
        waking = threads.submit(seat.call)
        until(hang.hangs.is_set)
        assert seat.delete().status == 200
        hang.release()
        assert waking.result().status == 503

    until(lambda: not seat.report and not seat.instances)
    assert seat.add() == 1


@pytest.mark.parametrize(("verb", "query"), [("hibernate", {}), ("fork", {"to": "heir"})])
def test_a_command_whose_instance_goes_during_its_save_takes_what_that_left(
    server, faults, verb, query
):
    seat = Seat(server, f"going-{verb}")
    seat.add()
    [instance] = seat.instances
    faults[seat] = hang = Hang(when=is_manifest_put)

    with ThreadPoolExecutor() as threads:
        command = threads.submit(seat.command, "POST", f"seats/{verb}", **query)
        until(hang.hangs.is_set)
        server.kill(instance["pid"])
        assert command.result().status == 200

    assert Seat(server, query.get("to", seat.tenant)).add() == 2
