import asyncio
import contextlib
import mmap
import os
import random
import shutil
import time

import pytest

from harness.waiting import until
from harness.workspaces import MIB, described
from hotseat.snapshots.folders import remove_tree
from hotseat.snapshots.stores.protocol import SnapshotUnavailable
from hotseat.snapshots.workspace import contents, packing, stamps


@pytest.fixture
def small_packs(monkeypatch):
    monkeypatch.setattr(packing, "PACK_BYTES", MIB)


@pytest.fixture
def reads(seat, monkeypatch):
    """The names of the files whose contents are read."""
    root = os.open(seat.workspace, os.O_RDONLY)
    is_possible = stamps.Stamper(root).is_possible
    os.close(root)
    if not is_possible:
        pytest.skip("on this file system every save reads every file")
    names, real = [], contents.read

    def read(file, offset, length):
        folder, name = os.path.split(os.readlink(f"/proc/self/fd/{file}"))
        if os.path.basename(folder) == "workspace":
            names.append(name)
        return real(file, offset, length)

    monkeypatch.setattr(contents, "read", read)
    return names


def age(path):
    until(lambda: stamps.has_aged(path.stat().st_ctime_ns, time.time_ns()))


def noise(size):
    return random.Random(size).randbytes(size)


@pytest.mark.parametrize("replaced", [3000, 0], ids=["overwrite", "insertion"])
def test_a_small_edit_sends_little(seat, replaced):
    data = noise(18 * MIB)
    seat.write("big", data)
    first = seat.save()
    assert all(layer.size >= 8 * MIB for layer in first.layers[1:-1])
    assert first.sent_bytes == sum(layer.size for layer in first.layers)

    seat.write("big", data[:5_000_000] + noise(3000) + data[5_000_000 + replaced :])

    assert seat.save().sent_bytes < MIB
    seat.assert_wakes_the_same()


@pytest.mark.parametrize("keeps_cache", [True, False])
def test_new_times_names_and_copies_send_no_data(seat, keeps_cache):
    for number in range(50):
        seat.write(f"old/{number}", noise(20_000 + number))
    seat.write("old/big", noise(MIB))
    seat.save()
    if not keeps_cache:
        remove_tree(seat.scratch)

    for path in (seat.workspace / "old").iterdir():
        os.utime(path, (1, 1))
    (seat.workspace / "old").rename(seat.workspace / "new")
    shutil.copy(seat.workspace / "new/big", seat.workspace / "copy")

    assert 0 < seat.save().sent_bytes < 4000
    seat.assert_wakes_the_same()


def test_an_unchanged_workspace_is_not_read_stopped_or_sent(seat, reads):
    age(seat.write("a"))
    first = seat.save()
    reads.clear()
    seat.blobs.pushed.clear()

    again = seat.save(still=pytest.fail)

    assert (again.layers, again.changed, again.sent_bytes) == (first.layers, False, 0)
    assert (again.files, again.workspace_bytes) == (1, 4)
    assert reads == seat.blobs.pushed == seat.blobs.pulled == []


def test_only_changed_files_are_read_while_still_also_after_a_wake(seat, reads):
    seat.write("changed")
    seat.write("same")
    seat.save()
    woken = seat.successor().restore()
    age(woken.write("changed", b"other"))

    @contextlib.asynccontextmanager
    async def still():
        reads.clear()
        yield

    woken.save(still=still)

    assert reads == ["changed"]


def test_the_snapshot_is_of_the_still_instant_which_waits_for_no_store(seat, small_packs):
    seat.write("a", b"first")
    seat.save()
    seat.write("a", b"before")
    instants = []

    @contextlib.asynccontextmanager
    async def still():
        seat.write("big", noise(8 * MIB))
        instants.append(described(seat.workspace))
        push, over = seat.blobs.push, asyncio.Event()

        async def hang(*arguments):
            await over.wait()
            await push(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            for call, stand_in in (("has", None), ("push", hang), ("pull", None)):
                patch.setattr(seat.blobs, call, stand_in)
            yield
        over.set()
        seat.write("a", b"after")
        seat.write("big", b"after")

    seat.save(still=still)

    assert [described(seat.successor().restore().workspace)] == instants


def test_an_edit_that_keeps_size_and_mtime_is_found(seat):
    age(file := seat.write("a", b"one"))
    seat.save()
    mtime_ns = file.stat().st_mtime_ns

    os.utime(seat.write("a", b"two"), ns=(0, mtime_ns))

    assert seat.save().changed
    seat.assert_wakes_the_same()


@pytest.mark.parametrize("wakes", [False, True])
def test_an_edit_within_one_tick_of_the_clock_is_found(seat, monkeypatch, wakes):
    # The clock stands still, and so does every ctime.
    now_ns = time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: now_ns)
    monkeypatch.setattr(stamps, "hash", lambda inode_and_ctime: inode_and_ctime[0], raising=False)
    os.utime(seat.write("a", b"one"), (1, 1))
    seat.save()
    seat = seat.successor().restore() if wakes else seat

    os.utime(seat.write("a", b"two"), (1, 1))

    assert seat.save().changed


@pytest.mark.parametrize("quiet_saves", [0, 1])
def test_a_write_to_a_mapped_page_that_is_already_dirty_is_found(seat, quiet_saves):
    path = seat.write("mapped", bytes(4096))
    with path.open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    with memory:
        memory[0] = 1
        age(path)
        seat.save()
        for _ in range(quiet_saves):
            assert not seat.save().changed

        memory[0] = 2

        assert seat.save().changed
    seat.assert_wakes_the_same()


@pytest.mark.parametrize("name", ["root", "entries", "pieces", "stamps"])
@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[::-1]])
def test_a_damaged_cache_costs_only_time(seat, name, damage):
    seat.write("a", b"one")
    age(seat.write("b", b"two"))
    seat.save()
    (cached,) = seat.scratch.rglob(name)

    cached.write_bytes(damage(cached.read_bytes()))

    assert not seat.save(still=pytest.fail).changed
    seat.write("a", b"three")
    seat.save()
    seat.assert_wakes_the_same()


def test_a_save_that_was_never_confirmed_is_not_built_on(seat, reads):
    age(seat.write("same"))
    confirmed = seat.save().layers
    seat.write("new", noise(1000))
    for layer in set(seat.save().layers) - set(confirmed):
        del seat.blobs.blobs[layer.digest]
    reads.clear()

    assert seat.save(previous=confirmed).changed

    assert reads == ["new"]
    seat.assert_wakes_the_same()


@pytest.mark.parametrize("keeps_cache", [True, False])
@pytest.mark.parametrize("position", [0, 2, -1])
def test_a_layer_that_the_store_has_lost_is_sent_again(seat, small_packs, position, keeps_cache):
    age(seat.write("big", noise(4 * MIB)))
    del seat.blobs.blobs[seat.save().layers[position].digest]
    if not keeps_cache:
        remove_tree(seat.scratch)

    assert seat.save().sent_bytes < (2 if keeps_cache else 5) * MIB

    seat.assert_wakes_the_same()


def test_a_pack_found_damaged_is_replaced_from_the_workspace(seat):
    seat.write("a")
    seat.blobs.blobs[seat.save().layers[1].digest] = b"damaged"
    remove_tree(seat.scratch)

    assert seat.save().changed

    seat.assert_wakes_the_same()


def test_layers_and_dead_data_stay_bounded_over_many_saves(seat, small_packs):
    chance, sent_bytes = random.Random(1), 0
    for number in range(60):
        seat.write(f"{number}", chance.randbytes(60_000))
    seat.save()
    for turn in range(60):
        seat.write(f"{chance.randrange(60)}", chance.randbytes(60_000))
        seat.write(f"log/{turn}", chance.randbytes(1000))
        saved = seat.save()
        sent_bytes += saved.sent_bytes
        assert len(saved.layers) <= 16
        assert sum(layer.size for layer in saved.layers) < 1.5 * saved.workspace_bytes
    assert sent_bytes < 8 * 60 * 61_000
    seat.assert_wakes_the_same()

    for number in range(60):
        if number % 10:
            (seat.workspace / f"{number}").unlink()
    saved = seat.save()

    assert sum(layer.size for layer in saved.layers) < 1.5 * saved.workspace_bytes
    assert len(list(seat.scratch.rglob("root"))) == 2
    seat.assert_wakes_the_same()


def test_a_stalled_store_bounds_the_staging_and_its_failure_ends_the_save(seat, small_packs):
    seat.write("big", noise(20 * MIB))

    async def scenario():
        staged, full = [], asyncio.Event()

        async def push(layer, path):
            staged.append(path)
            if len(staged) == 3:
                full.set()
            await full.wait()
            raise SnapshotUnavailable("down")

        seat.blobs.push = push
        with pytest.raises(SnapshotUnavailable):
            await seat.saving()
        return staged

    assert len(asyncio.run(scenario())) < 8
    assert not [path for path in seat.scratch.rglob("*") if path.is_file()]
