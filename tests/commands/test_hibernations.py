import asyncio
import contextlib
import json

import pytest

from harness import function, hibernation, pool, until
from harness.backends import resource
from hotseat.api import changes
from hotseat.backends.local.database import open_database
from hotseat.backends.local.store import LocalStore
from hotseat.model.hibernations import Hibernation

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
