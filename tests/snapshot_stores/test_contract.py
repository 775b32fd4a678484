"""What holds for the folder and for a registry alike."""

import asyncio
import os
import shutil

import pytest

from harness.snapshot_stores import content, history, layer_of, repository_of, save
from hotseat.model.errors import NotFound
from hotseat.snapshots.history import Fenced, SeatExists
from hotseat.snapshots.oci import artifact
from hotseat.snapshots.sleepers import sleepers
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable
from hotseat.snapshots.timeline import Unreadable


async def tags(seat):
    return [snapshot.tag for snapshot in await seat.list()]


async def test_blobs_come_back_as_they_were_pushed(place, tmp_path):
    blobs = (await place.history()).blobs
    (file := tmp_path / "large").write_bytes(large := os.urandom(4_500_000))
    for data, source in ((b"", b""), (b"small", b"small"), (large, file)):
        layer = layer_of(data)
        assert not await blobs.has(layer.digest)
        await blobs.push(layer, source)
        assert await blobs.has(layer.digest)
        assert b"".join([piece async for piece in blobs.pull(layer)]) == data
    with pytest.raises(SnapshotUnavailable, match="match"):
        await blobs.push(layer_of(b"this"), b"that")
    assert not await blobs.has(layer_of(b"this").digest)


async def test_a_damaged_or_missing_blob_is_corrupt_and_no_snapshot_names_an_absent_one(place):
    seat = await place.history()
    saved = await save(seat, 1, os.urandom(100))
    file = place.file_of(seat, saved.layers[0].digest)
    for damage in (lambda: file.write_bytes(bytes(100)), lambda: file.write_text("x"), file.unlink):
        damage()
        with pytest.raises(SnapshotCorrupt):
            await content(seat, saved)
    with pytest.raises((SnapshotCorrupt, SnapshotUnavailable)):
        await seat.commit(1, saved.layers, final=True, workspace_bytes=0)
    assert await tags(seat) == ["1-1"]


async def test_racing_creators_agree_on_one_marker(place):
    assert await place.open().marker() is None
    (marker,) = set(await asyncio.gather(*(place.open().create_marker() for _ in range(3))))
    assert await place.open().marker() == await place.open().create_marker() == marker


@pytest.mark.parametrize("fault", ["has the marker", "was emptied", "recorded no marker"])
async def test_the_wrong_store_is_neither_believed_nor_written_to(place, fault):
    store = await place.store()
    if fault == "was emptied":
        shutil.rmtree(place.path)
    else:
        store = place.open("0" * 32 if fault == "has the marker" else None)
    seat, before = history(store), sorted(place.path.rglob("*"))
    calls = [
        seat.latest(),
        seat.highest_epoch(),
        seat.begin(1, "a"),
        seat.blobs.push(layer_of(b"a"), b"a"),
        seat.commit(1, [], final=True, workspace_bytes=0),
        seat.delete(1),
        anext(seat.blobs.pull(layer_of(b"a"))),
        sleepers(store),
        store.index("functions").add("a.b"),
    ]
    for call in calls + ([] if fault == "recorded no marker" else [store.create_marker()]):
        with pytest.raises(SnapshotUnavailable, match=fault):
            await call
    assert sorted(place.path.rglob("*")) == before


async def test_a_store_without_a_marker_suggests_the_registry_option_before_adopting(place):
    with pytest.raises(SnapshotUnavailable, match=r"--registry missing or mistyped.*--adopt-store"):
        await history(place.open("0" * 32)).latest()


async def test_a_wake_starts_from_the_last_save_and_says_whether_that_was_final(place):
    tenant = "../Ünïcode/Tenant"
    seat = history(await place.store(), tenant)
    assert (await seat.latest(), await seat.highest_epoch()) == (None, 0)
    first = await seat.begin(1, "a")
    assert (first.tag, first.layers, first.from_final, first.final) == ("1-0", (), True, False)

    saved = await save(seat, 1, b"one", notes={"revision": "r1"})
    assert saved == await history(await place.store(), tenant).latest()
    assert (saved.tag, saved.seat.tenant, saved.workspace_bytes) == ("1-1", tenant, 3)
    assert await repository_of(seat).digest("hibernate") == saved.digest

    woken = await seat.begin(9, "b")
    assert (woken.layers, woken.saved_at) == (saved.layers, saved.saved_at)
    assert (woken.from_final, woken.final, woken.notes) == (True, False, {"revision": "r1"})
    recovered = await seat.begin(10, "c")
    assert (recovered.from_final, await content(seat, recovered)) == (False, b"one")
    assert await tags(seat) == ["10-0", "9-0", "1-1", "1-0"]
    assert not [path for path in place.path.rglob("*") if "enant" in path.name]


async def test_an_epoch_belongs_to_the_holder_that_began_it(place):
    seat = await place.history()
    assert await seat.begin(2, "a") == await seat.begin(2, "a")
    saved = await save(seat, 2, b"one", final=False)
    await seat.prune(1)
    assert await seat.begin(2, "a") == saved
    for call in (seat.begin(2, "b"), seat.begin(1, "a"), save(seat, 1, b"old"), seat.delete(2)):
        with pytest.raises(Fenced):
            await call
    assert await tags(seat) == ["2-1", "2-0"]


@pytest.mark.parametrize(
    ("place", "damage"),
    [(place, damage) for place in ("folder", "remote") for damage in ("changed", "lost")]
    + [("folder", "newer format"), ("folder", "not a snapshot")],
    indirect=["place"],
)
async def test_an_unreadable_highest_tag_is_an_error_until_an_older_one_is_restored(place, damage):
    seat = await place.history()
    await save(seat, 1, b"good")
    file = place.file_of(seat, (await save(seat, 1, b"bad")).digest)
    if damage == "changed":
        file.write_bytes(file.read_bytes().replace(b'"true"', b'"nope"'))
    elif damage == "lost":
        file.unlink()
    else:
        kind = "application/vnd.hotseat.snapshot.v2" if damage == "newer format" else "a/b"
        repository = repository_of(seat)
        await repository.put("1-2", artifact(kind, (), None), await repository.tags())

    for call in (seat.latest(), seat.begin(2, "a"), seat.get("1-2")):
        with pytest.raises(SnapshotCorrupt, match="upgrade" if "format" in damage else "1-2"):
            await call
    await seat.prune(1)
    assert [isinstance(found, Unreadable) for found in await seat.list()] == [True, False]
    assert (await seat.restore("1-1")).tag == "2-0"
    assert await content(seat) == b"good"


async def test_pruning_keeps_distinct_states_and_what_a_person_has_tagged(place):
    seat = await place.history()
    repository = repository_of(seat)
    await repository.alias("backup", await repository.get((await save(seat, 1, b"tagged")).tag))
    for data in (b"old", b"a", b"b", b"b"):
        await save(seat, 1, data)
    for epoch in (2, 3):
        await seat.begin(epoch, "waker")

    assert await seat.prune(2)

    assert await tags(seat) == ["3-0", "1-5", "1-3", "1-1"]
    assert [await content(seat, s) for s in await seat.list()] == [b"b", b"b", b"a", b"tagged"]
    assert not [tag for tag in await repository.tags() if tag.startswith("fence-2")]


async def test_a_deleted_seat_has_only_its_tombstone_and_starts_empty(place):
    seat = await place.history()
    await save(seat, 1, b"secret")

    assert await seat.delete(2)
    assert await seat.delete(2)

    assert (await seat.latest(), await seat.list()) == (None, [])
    assert {t for t in await repository_of(seat).tags() if not t.startswith("fence-2")} == {"2-0"}
    for call in (save(seat, 1, b"late"), save(seat, 2, b"late"), seat.begin(2, "a")):
        with pytest.raises(Fenced):
            await call
    woken = await seat.begin(3, "a")
    assert (woken.layers, woken.from_final) == ((), True)


async def test_a_fork_is_a_seat_of_its_own_and_never_replaces_one(place):
    store = await place.store()
    source, target = history(store, "a"), history(store, "b")
    with pytest.raises(NotFound, match="no snapshot"):
        await target.fork_from(source)
    await save(source, 1, b"shared", final=False)

    forked = await target.fork_from(source)

    assert (forked.tag, forked.final, forked.seat) == ("1-0", True, target.seat)
    with pytest.raises(SeatExists):
        await source.fork_from(target)
    with pytest.raises(NotFound, match="7-7"):
        await source.restore("7-7")
    assert await source.highest_epoch() == 1
    await source.delete()
    assert await content(target) == b"shared"


async def test_a_fork_copies_between_stores(folder, remote):
    source, target = await folder.history(), await remote.history()
    await save(source, 1, b"moved")
    await target.fork_from(source)
    assert await content(target) == b"moved"
