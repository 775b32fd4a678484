import asyncio
import contextlib
import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from harness import function, hibernation, pool, until
from harness.backends import resource
from hotseat.api import changes
from hotseat.backends.local.database import open_database
from hotseat.backends.local.store import LocalStore
from hotseat.client.applying import wait_until_gone, wait_until_ready
from hotseat.model.declared import Condition
from hotseat.model.errors import HotseatError, NotFound
from hotseat.model.hibernations import Hibernation, HibernationStatus
from hotseat.model.resources import FINALIZER
from hotseat.model.values import now

BASE = pool(warm={"min": 0}), function()


@pytest.fixture(scope="module")
def server(quick_up):
    return quick_up(*BASE, hibernation("from-file", tenant="filed"))


def names(server, *arguments):
    listed = json.loads(server.cli("get", "hibernations", *arguments, "-o", "json").stdout)
    return [item["metadata"]["name"] for item in listed["items"]]


def test_one_is_applied_listed_described_and_deleted(server):
    both = hibernation("a", tenant="Acme ü"), hibernation("b", function="other", desire="Wake")
    assert "hibernation/a created" in server.apply(*both, wait=False).stdout
    assert names(server, "--tenant", "Acme ü") == ["a"]
    assert names(server, "--function", "other") == ["b"]
    heading, row = server.cli("get", "hibernation", "b").stdout.splitlines()
    assert heading.split()[2:6] == ["FUNCTION", "TENANT", "DESIRE", "PHASE"]
    assert row.split()[2:5] == ["other", "acme", "Wake"]
    assert "tenant: Acme ü" in server.cli("describe", "hibernation", "a").stdout
    shown = server.cli("get", "hibernation", "a", "-o", "yaml").stdout
    assert server.cli("apply", "-f", "-", stdin=shown).stdout == "hibernation/a unchanged\n"
    server.cli("restart", "hibernation", "a", status=2)
    server.cli("delete", "hibernation", "a", "b")
    assert not {"a", "b"} & set(names(server))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (hibernation("from-file", tenant="moved"), "spec.seat: cannot be changed"),
        (hibernation(tenant="x" * 254), "spec.seat.tenant: a tenant has 1 to 253 bytes"),
        (hibernation(tenant=None), "spec.seat.tenant: this field is required"),
        (hibernation(desire="Hibernat"), 'did you mean "Hibernate"'),
    ],
)
def test_a_mistake_is_refused_by_name(server, document, words):
    assert words in server.apply(document, wait=False, status=2).stderr


def test_up_deletes_one_that_its_files_no_longer_declare(server):
    assert "from-file" in names(server)
    server.declare(*BASE)
    until(lambda: not server.items("hibernations"))


def answering(*answers):
    """An admin API that gives these in turn, and then finds nothing."""
    left = list(answers)

    def get(kind, key):
        if not left:
            raise NotFound("gone")
        return left.pop(0)

    return SimpleNamespace(get=get, left=left)


def in_phase(phase, reason, ready="False"):
    said = {"status": ready, "reason": reason, "message": "why", "last_transition_time": now()}
    status = HibernationStatus(phase=phase, conditions=(Condition(type="Ready", **said),))
    return replace(resource(hibernation()), status=status)


def test_waiting_lasts_until_the_desire_is_met_or_cannot_be():
    busy = in_phase("Hibernating", "Draining")
    wanted = [(Hibernation, busy.key)]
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
    with pytest.raises(HotseatError, match=FINALIZER):
        wait_until_gone(answering(marked), marked, 0)


def test_one_that_is_applied_while_being_deleted_is_made_anew(tmp_path):
    async def run(store):
        await changes.apply(store, [given := resource(hibernation())])
        first = store.watch(Hibernation)[given.key]
        await store.set_finalizer(first, True)
        await store.delete(first)
        applied, _ = await asyncio.gather(
            changes.apply(store, [given]), store.set_finalizer(first, False)
        )
        assert applied[0].outcome == "created"

    with contextlib.closing(open_database(tmp_path / "db")) as db:
        asyncio.run(run(LocalStore(db)))
