import os

import pytest

from harness.skopeo import skopeo_copy
from harness.snapshot_stores import content, history, layout_of, save
from hotseat.snapshots.sleepers import sleepers
from hotseat.snapshots.stores.protocol import SnapshotCorrupt


async def test_a_snapshot_wakes_under_other_names_after_a_copy_to_a_registry_and_back(
    folder, remote
):
    laptop, cluster, data = await folder.store(), await remote.store(), os.urandom(100_000)
    first, second, third = history(laptop, "a"), history(cluster, "b"), history(laptop, "c")
    saved = await save(first, 7, data)

    skopeo_copy(first.reference(), second.reference())

    assert ((await second.latest()).digest, await second.highest_epoch()) == (saved.digest, 0)
    woken = await second.begin(1, "a")
    assert (await content(second, woken), woken.from_final) == (data, True)
    assert [sleeper.seat for sleeper in (await sleepers(cluster)).items] == [second.seat]
    await save(second, 1, data + b"more")

    skopeo_copy(second.reference("1-1"), third.reference("1-1"))

    assert await content(third, await third.begin(2, "a")) == data + b"more"


async def test_a_copy_into_a_seat_that_has_snapshots_counts_only_under_the_highest_tag(folder):
    store = await folder.store()
    source, target = history(store, "a"), history(store, "b")
    await save(source, 1, b"copied")
    await save(target, 1, b"own")

    skopeo_copy(source.reference(), target.reference())
    assert await content(target) == b"own"

    skopeo_copy(source.reference(), target.reference("2-1"))
    await target.prune(1)
    assert await content(target) == b"copied"


@pytest.mark.parametrize("tag", [":latest", ""])
async def test_a_copy_under_another_tag_is_not_an_empty_seat(folder, tag):
    store = await folder.store()
    source, target = history(store, "a"), history(store, "b")
    await save(source, 1, b"copied")

    skopeo_copy(source.reference(), f"oci:{layout_of(target)}{tag}")

    with pytest.raises(SnapshotCorrupt, match=":hibernate"):
        await target.begin(1, "a")
    await target.delete()
    assert await target.latest() is None
