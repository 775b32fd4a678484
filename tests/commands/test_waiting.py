import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from harness import function, hibernation, pool
from harness.backends import resource
from hotseat.client import waiting
from hotseat.client.waiting import wait_until_gone, wait_until_moved, wait_until_ready, written
from hotseat.model.declared import Condition
from hotseat.model.errors import HotseatError, NotFound
from hotseat.model.hibernations import HibernationStatus
from hotseat.model.keys import Key
from hotseat.model.reports import Applied
from hotseat.model.resources import FINALIZER
from hotseat.model.values import from_plain, now


def answering(*answers):
    """An admin API that gives these in turn, and then finds nothing."""
    left = list(answers)

    def get(kind, key):
        if not left:
            raise NotFound("gone")
        if (answer := left.pop(0)) is None:
            raise NotFound("not here yet")
        return answer

    return SimpleNamespace(get=get, left=left)


def in_phase(phase, reason, ready="False"):
    said = {"status": ready, "reason": reason, "message": "why", "last_transition_time": now()}
    status = HibernationStatus(phase=phase, conditions=(Condition(type="Ready", **said),))
    return replace(resource(hibernation()), status=status)


def test_waiting_lasts_until_the_desire_is_met_or_cannot_be():
    busy = in_phase("Hibernating", "Draining")
    wanted = [written(busy)]
    admin = answering(busy, in_phase("Hibernated", "Hibernated", "True"))
    wait_until_ready(admin, wanted, 30)
    assert not admin.left
    for stuck in (in_phase("Failed", "TimedOut"), in_phase("Pending", "Conflict")):
        with pytest.raises(HotseatError, match=r"is not ready: \w+: why"):
            wait_until_ready(answering(busy, stuck), wanted, 30)


def test_deleting_waits_for_the_finalizer_and_names_it():
    given = resource(hibernation())
    metadata = replace(given.metadata, deletion_timestamp=now(), finalizers=(FINALIZER,))
    marked = replace(given, metadata=metadata)
    wait_until_gone(admin := answering(marked), marked, 30)
    assert not admin.left
    unmarked = replace(marked, metadata=replace(metadata, deletion_timestamp=None))
    wait_until_gone(admin := answering(unmarked, marked), marked, 30)
    assert not admin.left
    with pytest.raises(HotseatError, match=FINALIZER):
        wait_until_gone(answering(marked), marked, 0)


def ready_as(uid, generation):
    ready = in_phase("Hibernated", "Hibernated", "True")
    metadata = replace(ready.metadata, uid=uid, generation=generation)
    status = replace(ready.status, observed_generation=generation)
    return replace(ready, metadata=metadata, status=status)


def test_a_controller_that_is_behind_does_not_end_a_wait():
    new = ready_as("b", 2)
    admin = answering(None, ready_as("a", 7), ready_as("b", 1), new)

    assert wait_until_ready(admin, [written(new)], 30) == [new]


def test_in_the_end_it_is_believed_that_another_has_deleted_it(monkeypatch):
    monkeypatch.setattr(waiting, "SPREAD_SECONDS", 0)
    wanted, namesake = [written(ready_as("a", 7))], ready_as("b", 1)

    assert wait_until_ready(answering(namesake), wanted, 30) == [namesake]
    with pytest.raises(NotFound):
        wait_until_ready(answering(), wanted, 30)


def test_a_function_is_not_taken_for_moved_while_an_old_instance_serves():
    admin = answering(*[ready_as("a", 1)] * 3)
    phases = ["Serving", "Serving", "Draining"]

    def items(plural, _):
        if plural == "functions":
            return [function()]
        return [{"name": "old", "pool": "python", "phase": phases.pop(0)}]

    admin.items = items
    wait_until_moved(admin, Key("default", "python"), {"old"}, 30)

    assert not admin.left


def test_a_change_tells_what_it_wrote_and_a_pools_restart_waits_for_its_seats(up):
    server = up(pool(), function())
    old = server.call().instance

    answer = server.api("POST", "/api/v1/apply", json.dumps([pool(maxInstances=9)]))
    [stored] = server.items("pools")
    server.cli("restart", "pool", "python", "--wait")

    [applied] = from_plain(answer.json["items"], list[Applied])
    assert (applied.uid, applied.generation) == (stored["metadata"]["uid"], 2)
    assert server.call().instance != old
