import asyncio
import json

import pytest
from aiohttp import web

from harness.backends import MERGE, changes_of, eventually
from hotseat.backends.kubernetes import client as client_module, informer as informer_module
from hotseat.backends.kubernetes.client import Client
from hotseat.backends.kubernetes.credentials import find_access
from hotseat.backends.kubernetes.informer import Informer
from hotseat.backends.kubernetes.objects import Object, address_of
from hotseat.model.keys import Key
from hotseat.model.pools import Pool

pytestmark = pytest.mark.anyio

GONE = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"}


class Rig:
    """An informer of pools behind the relay, and another writer that is not behind it."""

    def __init__(self, lab, namespace, relay):
        self.lab, self.relay = lab, relay
        self.address = address_of(Pool).within(namespace)
        self.client = Client(find_access(relay.kubeconfig), "test", 1000, 1000)
        self.task = None

    async def start(self, **options):
        self.informer = Informer(self.client, self.address, Object, labels={"a": "b"}, **options)
        self.changes = changes_of(self.informer.objects)
        self.task = asyncio.create_task(self.informer.run())
        await eventually(lambda: self.relay.watches)

    def key(self, name):
        return Key(self.address.namespace, name)

    @property
    def names(self):
        return {key.name for key in self.informer.objects}

    @property
    def lists(self):
        return self.relay.count("list", "pools")

    def add(self, name):
        assert self.lab.api("POST", self.address.path, body(name)).status == 201

    def change(self, name, **metadata):
        path = f"{self.address.path}/{name}"
        assert self.lab.api("PATCH", path, {"metadata": metadata}, MERGE).status == 200

    def remove(self, name):
        assert self.lab.api("DELETE", f"{self.address.path}/{name}").status == 200

    async def catch_up(self):
        self.add("latest")
        self.relay.free_watches()
        await eventually(lambda: "latest" in self.names)

    def expire(self):
        """The next watch asks for a version that the server no longer has."""

        async def before(call):
            if "watch" in call.query:
                call.query["resourceVersion"], self.relay.before = "1", None

        self.relay.before = before
        self.relay.cut_watches()
        self.relay.free_watches()

    def history(self, name):
        return [new for old, new in self.changes if (new or old).key.name == name]


def body(name, selected_as="b"):
    metadata = {"name": name, "labels": {"a": selected_as}}
    return {"apiVersion": "hotseat.dev/v1", "kind": "Pool", "metadata": metadata}


@pytest.fixture
async def rig(lab, namespace, relay, monkeypatch):
    monkeypatch.setattr(informer_module, "_FIRST_RETRY_SECONDS", 0.02)
    rig = Rig(lab, namespace, relay)
    yield rig
    rig.task.cancel()
    await asyncio.wait([rig.task])
    await rig.client.close()


@pytest.mark.parametrize("expires", [False, True])
async def test_a_list_comes_in_pages_and_shows_only_when_complete(rig, monkeypatch, expires):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        rig.add(name)
    shown_meanwhile = []

    async def before(call):
        if "continue" in call.query:
            shown_meanwhile.append(len(rig.names))
            return web.json_response(GONE, status=410) if expires else None
        return None

    rig.relay.before = before
    await rig.start()
    assert rig.names == set("abcde")
    assert set(shown_meanwhile) == {0}
    assert len(rig.changes) == 5


async def test_a_broken_watch_goes_on_where_it_was_without_a_list(rig):
    rig.add("old")
    await rig.start()
    rig.relay.hold_watches()
    rig.add("missed")
    rig.remove("old")
    rig.relay.cut_watches()
    await rig.catch_up()
    assert (rig.names, rig.lists) == ({"missed", "latest"}, 1)


async def test_a_watch_that_ends_cleanly_goes_on_without_a_list(rig, monkeypatch):
    monkeypatch.setattr(informer_module, "_WATCH_SECONDS", (1, 1))
    await rig.start()
    await eventually(lambda: rig.relay.count("watch", "pools") == 2)
    await rig.catch_up()
    assert (rig.lists, rig.informer.problem) == (1, None)


async def test_a_bookmark_moves_the_place_that_a_watch_goes_on_from(rig, monkeypatch):
    # The server sends one two seconds before a watch's end.
    monkeypatch.setattr(informer_module, "_WATCH_SECONDS", (3, 3))
    await rig.start()
    rig.lab.api("POST", rig.address.path, body("not-selected", "c"))
    calls = rig.relay.calls
    await eventually(lambda: len({c.query.get("resourceVersion") for c in calls} - {None}) > 1)
    assert (rig.changes, rig.lists) == ([], 1)


async def test_a_watch_that_falls_silent_is_replaced(rig):
    rig.relay.hold_watches()
    await rig.start(silence_seconds=0.2)
    await eventually(lambda: rig.relay.count("watch", "pools") > 1)
    await rig.catch_up()


async def test_after_a_410_event_a_list_finds_what_was_deleted_and_made_anew(rig):
    for name in ("kept", "deleted", "anew"):
        rig.add(name)
    await rig.start()
    rig.relay.hold_watches()
    rig.remove("deleted")
    rig.remove("anew")
    rig.add("anew")
    rig.expire()
    await eventually(lambda: rig.names == {"kept", "anew"})
    first, removal, second = rig.history("anew")
    assert (removal, first.uid == second.uid) == (None, False)
    assert (len(rig.history("kept")), rig.lists) == (1, 2)


async def test_a_410_status_also_leads_to_a_list(rig):
    await rig.start()

    async def before(call):
        rig.relay.before = None
        return web.json_response(GONE, status=410)

    rig.relay.before = before
    rig.relay.cut_watches()
    await eventually(lambda: rig.lists == 2)


async def test_failures_are_tried_again_ever_more_slowly(rig):
    await rig.start()
    times = []

    async def before(call):
        times.append(asyncio.get_running_loop().time())
        return web.Response(status=500, text="broken")

    rig.relay.before = before
    rig.relay.cut_watches()
    await eventually(lambda: len(times) >= 5)
    assert "broken" in str(rig.informer.problem)
    assert times[4] - times[3] >= 0.02 * 8 * 0.75
    rig.relay.before = None
    await eventually(lambda: rig.informer.problem is None)


async def test_a_lagging_watch_moves_nothing_backwards(rig):
    await rig.start()
    rig.relay.hold_watches()
    await rig.informer.write("create", rig.address, body("mine"))
    rig.change("mine", annotations={"by": "another"})
    patch = [{"op": "add", "path": "/metadata/annotations/by", "value": "me"}]
    await rig.informer.write("patch", rig.address.at(rig.key("mine")), patch)
    await rig.catch_up()
    assert [o.metadata.annotations.get("by") for o in rig.history("mine")] == [None, "me"]


async def test_a_lagging_watch_brings_back_nothing_that_we_deleted(rig):
    await rig.start()
    rig.relay.hold_watches()
    for _ in range(2):
        made = await rig.informer.write("create", rig.address, body("mine"))
        rig.change("mine", annotations={"by": "another"})
        await rig.informer.delete(made)
    await rig.catch_up()
    assert [bool(o) for o in rig.history("mine")] == [True, False, True, False]
    rig.add("mine")
    await eventually(lambda: "mine" in rig.names)


async def test_a_late_answer_brings_back_nothing_that_the_watch_saw_deleted(rig):
    await rig.start()

    async def after(call):
        rig.remove("mine")
        await rig.catch_up()

    rig.relay.after = after
    await rig.informer.write("create", rig.address, body("mine"))
    assert rig.names == {"latest"}


async def test_a_list_undoes_no_write_made_after_it_began(rig):
    for name in ("changed", "deleted"):
        rig.add(name)
    await rig.start()

    async def after(call):
        rig.relay.after = None
        assert len(json.loads(call.answer)["items"]) == 2
        await rig.informer.write("create", rig.address, body("created"))
        await rig.informer.delete(rig.informer.objects[rig.key("deleted")])
        patch = [{"op": "add", "path": "/metadata/annotations", "value": {"by": "me"}}]
        await rig.informer.write("patch", rig.address.at(rig.key("changed")), patch)

    rig.relay.after = after
    rig.expire()
    await eventually(lambda: rig.relay.count("watch", "pools") == 3)
    await rig.catch_up()
    assert [len(rig.history(name)) for name in ("created", "deleted", "changed")] == [1, 2, 2]
    assert rig.names == {"created", "changed", "latest"}


async def test_an_object_that_loses_its_label_leaves_and_may_come_back(rig):
    rig.add("one")
    await rig.start()
    rig.relay.hold_watches()
    rig.change("one", labels={"a": None})
    rig.change("one", annotations={"later": "still"})
    assert await rig.informer.refresh(rig.key("one")) is None
    await rig.catch_up()
    rig.change("one", labels={"a": "b"})
    await eventually(lambda: "one" in rig.names)
