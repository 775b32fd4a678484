import errno
import itertools
import os
import subprocess
import sys
import threading

import pytest

from harness.snapshot_stores import content, history, layer_of, layout_of, save
from hotseat.snapshots.stores import layout
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable


def stored(folder, seat, data):
    return folder.file_of(seat, layer_of(data).digest).exists()


def test_the_folder_store_and_history_do_not_import_aiohttp():
    modules = ", ".join(f"hotseat.snapshots.{m}" for m in ("history", "sleepers", "stores.folder"))
    script = f"import sys, {modules}; sys.exit('aiohttp' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


async def test_pruning_frees_blobs_but_not_those_that_a_save_in_progress_counts_on(folder):
    seat, saver = await folder.history(), await folder.history()
    for data in (b"freed", b"reused", b"latest"):
        await save(seat, 1, data)
    assert await saver.blobs.has(layer_of(b"reused").digest)
    await saver.blobs.push(layer_of(b"new"), b"new")

    await seat.prune(1)

    assert not stored(folder, seat, b"freed")
    await saver.commit(1, [layer_of(b"reused"), layer_of(b"new")], final=True, workspace_bytes=0)
    assert await content(seat) == b"reusednew"


async def test_what_a_killed_save_left_is_collected_once_it_is_old(folder, monkeypatch):
    seat = history(store := await folder.store())
    await save(seat, 1, b"kept")
    await seat.blobs.push(layer_of(b"left"), b"left")
    (layout_of(seat) / "pending/.half").write_text("half")
    await store.collect_garbage()
    assert stored(folder, seat, b"left")

    monkeypatch.setattr(layout, "ABANDONED_AFTER_SECONDS", -1)
    await store.collect_garbage()

    assert not stored(folder, seat, b"left")
    assert not os.listdir(layout_of(seat) / "pending")
    assert await content(seat) == b"kept"


async def test_a_fork_shares_files_and_a_deletion_leaves_none(folder):
    store = await folder.store()
    source, target = history(store, "a"), history(store, "b")
    (layer,) = (await save(source, 1, b"secret")).layers
    await source.blobs.push(layer_of(b"secret too"), b"secret too")
    await target.fork_from(source)
    assert folder.file_of(target, layer.digest).samefile(folder.file_of(source, layer.digest))

    await source.delete()
    await target.delete()

    assert not [p for p in folder.path.rglob("*") if p.is_file() and b"secret" in p.read_bytes()]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_text("")])
async def test_a_lost_index_is_not_an_empty_seat(folder, damage):
    seat = history(store := await folder.store())
    await save(seat, 1, b"a")
    damage(layout_of(seat) / "index.json")
    with pytest.raises(SnapshotCorrupt, match=r"index\.json"):
        await seat.begin(2, "a")
    await store.collect_garbage()
    assert stored(folder, seat, b"a")


async def test_a_disk_that_fills_at_any_step_leaves_a_whole_state(folder, monkeypatch):
    store, sync = await folder.store(), os.fsync

    def filling(descriptor):
        if next(calls) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    for room in itertools.count():
        seat, calls, confirmed, problem = history(store, str(room)), itertools.count(), b"", ""
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", filling)
            try:
                for data in (b"1", b"2"):
                    await save(seat, 1, data)
                    confirmed = data
            except SnapshotUnavailable as error:
                problem = str(error)
        assert await content(seat, await seat.begin(2, "a")) >= confirmed
        if not problem:
            break
        assert "make room" in problem


async def test_a_wake_syncs_four_times_and_never_on_the_event_loop(folder, monkeypatch):
    seat, threads = await folder.history(), []
    await save(seat, 1, b"a")
    monkeypatch.setattr(os, "fsync", lambda _: threads.append(threading.current_thread()))
    await content(seat, await seat.begin(await seat.highest_epoch() + 1, "a"))
    assert len(threads) == 4
    assert threading.current_thread() not in threads
