"""The list of seats over a real folder store, with a controller that only says who is awake."""

import asyncio
from types import SimpleNamespace

import pytest

from harness import function
from harness.backends import resource
from hotseat.api import seat_listing
from hotseat.api.listing import cursor_at
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Function
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import SeatPhase, SeatReport
from hotseat.snapshots import sleepers
from hotseat.snapshots.history import History
from hotseat.snapshots.stores.folder import FolderStore
from hotseat.snapshots.stores.folder_index import FolderIndex
from hotseat.snapshots.stores.protocol import SnapshotUnavailable
from hotseat.snapshots.workspace.format import ROOT_TYPE, layer_of

APP, GONE, PLAIN = Key("default", "app"), Key("staging", "app"), Key("default", "app-plain")
ASLEEP = [SeatKey(APP, tenant) for tenant in ("a", "b", "c", "Zoë/1")] + [SeatKey(GONE, "a")]
AWAKE = [SeatKey(APP, "a"), SeatKey(APP, "new"), SeatKey(PLAIN, "a"), SeatKey(PLAIN, "b")]


class Plane:
    """Stands for the control plane, its vault and its controller."""

    def __init__(self, folder):
        self.vault = self.live = self
        self.awake, self.trouble, self._folder = list(AWAKE), None, folder
        functions = {APP: resource(function(state="workspace")), PLAIN: resource(function())}
        self.functions, self.finder = functions, sleepers.Finder()
        self.declared = SimpleNamespace(watch=lambda kind: functions if kind is Function else {})

    async def in_use(self):
        return True

    async def store(self, namespace):
        if self.trouble:
            await self.trouble()
        return self._store

    async def history(self, seat):
        return History(await self.store(""), seat)

    async def refresh(self):
        pass

    def awake_seats(self):
        return self.awake

    def seat_report(self, seat):
        (namespace, name), tenant = seat
        idle = {"instances": (), "in_flight": 0, "queued": 0, "last_request_at": None}
        return SeatReport(
            namespace=namespace, function=name, tenant=tenant, phase=SeatPhase.ACTIVE, **idle
        )

    def run(self, work):
        async def opened():
            self._store = FolderStore(self._folder)
            self._store.expect(await self._store.create_marker())
            try:
                return await work()
            finally:
                await self._store.close()

        return asyncio.run(opened())

    def list(self, **query):
        plane = SimpleNamespace(vault=self, live=self, store=self.declared, finder=self.finder)
        return self.run(lambda: seat_listing.list_seats(plane, query))

    def pages(self, limit, between=lambda: None, **query):
        cursor = ""
        while cursor is not None:
            page = self.list(limit=str(limit), cursor=cursor, **query)
            assert len(page["items"]) <= limit
            yield from keys(page)
            between()
            cursor = page.get("cursor")


def keys(page):
    return [SeatKey(Key(s.namespace, s.function), s.tenant) for s in page["items"]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    plane = Plane(folder := tmp_path_factory.mktemp("store"))

    async def fill():
        for seat in ASLEEP:
            history, layer = await plane.history(seat), layer_of(ROOT_TYPE, b"state")
            await history.blobs.push(layer, b"state")
            saved = await history.commit(1, [layer], final=True, workspace_bytes=5)
            if seat.tenant == "c":
                [manifest] = folder.rglob(saved.digest.removeprefix("sha256:"))
                manifest.write_text("damaged")

    plane.run(fill)
    return folder


@pytest.fixture
def plane(folder):
    return Plane(folder)


def test_each_seat_is_listed_once_and_the_controller_outranks_the_store(plane):
    page = plane.list()
    seats = dict(zip(keys(page), page["items"], strict=True))

    assert (sorted(keys(page)), list(page)) == (sorted({*ASLEEP, *AWAKE}), ["items"])
    assert [seats[APP, t].phase for t in "abc"] == ["Active", "Hibernated", "Failed"]
    assert seats[APP, "b"].snapshot_bytes == 5
    assert "digest" in seats[APP, "c"].message
    assert "--purge" in seats[GONE, "a"].message


@pytest.mark.parametrize(
    "query",
    [
        {"namespace": "staging"},
        {"function": "app"},
        {"tenant": "a"},
        {"namespace": "default", "function": "app", "tenant": "Zoë/1"},
        {"function": "app", "tenant": "c"},
        {"phase": "Hibernated"},
        {"phase": "Failed"},
        {"namespace": "..", "function": "..", "tenant": "a"},
    ],
    ids=str,
)
def test_filters_hold_for_sleepers_too(plane, query):
    everything = plane.list()["items"]

    expected = [s for s in everything if all(getattr(s, k) == v for k, v in query.items())]
    assert plane.list(**query) == {"items": expected}


@pytest.mark.parametrize("at_once", [1, 2, 1024])
@pytest.mark.parametrize("search", ["ZOË", "b", "e", "c", "plain", "app", "nobody"])
def test_a_search_finds_sleepers_by_part_of_a_tenant_or_function(
    plane, monkeypatch, search, at_once
):
    monkeypatch.setattr(sleepers, "_SEARCHED_AT_ONCE", at_once)
    expected = [k for k in keys(plane.list()) if search.lower() in f"{k[0].name} {k[1]}".lower()]

    assert keys(plane.list(search=search)) == expected
    assert list(plane.pages(1, search=search)) == expected


def test_a_second_search_reads_only_the_sleepers_that_it_finds(plane, monkeypatch):
    plane.list(search="nobody")
    looked_up, look_up = [], sleepers._look_up
    monkeypatch.setattr(FolderIndex, "read", None)
    monkeypatch.setattr(sleepers, "_look_up", lambda *a: looked_up.append(a[2]) or look_up(*a))

    assert keys(plane.list(search="zoë")) == [ASLEEP[3]]
    assert looked_up == [ASLEEP[3].digest()]


@pytest.mark.parametrize("limit", [1, 2, 5])
def test_paging_meets_each_seat_once_while_seats_wake_and_sleep(plane, limit):
    def turn():
        plane.awake = [*{*AWAKE, *ASLEEP}] if len(plane.awake) == 3 else AWAKE[1:]

    assert list(plane.pages(limit, turn)) == keys(plane.list())


def test_a_long_list_is_cut_into_pages_or_says_that_it_is_partial(plane, monkeypatch):
    whole = keys(plane.list())
    monkeypatch.setattr(seat_listing, "_MOST_SLEEPERS", 1)

    assert list(plane.pages(100)) == whole
    assert "give limit" in plane.list()["partial"]
    assert set(keys(plane.list())) >= set(AWAKE)


async def refuse():
    raise SnapshotUnavailable("the registry refuses")


async def hang():
    await asyncio.Event().wait()


@pytest.mark.parametrize(("trouble", "cause"), [(refuse, "refuses"), (hang, "no answer")])
def test_a_store_in_trouble_hides_no_awake_seat(plane, monkeypatch, trouble, cause):
    monkeypatch.setattr(seat_listing, "STORE_SECONDS", 0.02)
    plane.trouble = trouble

    assert cause in plane.list()["partial"]
    assert sorted(plane.pages(3)) == sorted(AWAKE)
    assert "partial" not in plane.list(phase="Active")


def test_another_lists_cursor_is_refused(plane):
    with pytest.raises(InvalidInput, match="cursor"):
        plane.list(cursor=cursor_at(("default", "app")))
