"""Each test lets the tenant act between two calls to the system."""

import asyncio
import contextlib
import os
import random
import threading

import pytest

from harness.workspaces import MIB, Seat, as_ordinary_user, described
from hotseat.snapshots.workspace import WorkspaceError, contents


@pytest.fixture
def outside(folder):
    (path := folder / "outside").mkdir()
    (path / "file").write_bytes(b"SECRET")
    before = described(path), path.stat().st_mode
    yield path
    assert (described(path), path.stat().st_mode) == before


@pytest.fixture
def after(monkeypatch):
    """`after("lstat", b"name", act)` acts once, right after that call on that name."""

    def arrange(call, name, act):
        real, acts = getattr(os, call), [act]

        def hooked(path, *arguments, **options):
            result = real(path, *arguments, **options)
            if path == name and acts:
                acts.pop()()
            return result

        monkeypatch.setattr(os, call, hooked)

    return arrange


def replace_with_link(path, target):
    path.rename(path.parent.parent / "aside")
    path.symlink_to(target)


def save_while(seat, arrange):
    @contextlib.asynccontextmanager
    async def still():
        arrange()
        yield

    seat.save(still=still)


def test_a_folder_that_becomes_a_link_is_not_read(seat, outside, after):
    victim = seat.write("victim/file").parent

    with pytest.raises(WorkspaceError, match="changed"):
        save_while(
            seat, lambda: after("lstat", b"victim", lambda: replace_with_link(victim, outside))
        )


@pytest.mark.parametrize("becomes", ["link", "fifo"])
def test_a_file_that_becomes_something_else_is_not_read(seat, outside, after, becomes):
    victim = seat.write("victim", b"public")

    def swap():
        victim.rename(seat.folder / "aside")
        victim.symlink_to(outside / "file") if becomes == "link" else os.mkfifo(victim)

    with pytest.raises(WorkspaceError, match="changed"):
        save_while(seat, lambda: after("lstat", b"victim", swap))


def test_a_folder_that_becomes_a_link_once_entered_is_read_where_it_was(seat, outside, after):
    victim = seat.write("victim/file", b"public").parent

    save_while(seat, lambda: after("open", b"victim", lambda: replace_with_link(victim, outside)))

    assert (seat.successor().restore().workspace / "victim/file").read_bytes() == b"public"


def test_a_deep_folder_that_is_moved_up_does_not_lead_the_walk_out(seat, after):
    bottom = seat.write("a/" * 40 + "bottom")
    seat.write("a/" * 10 + "file", b"public")
    (seat.folder / "file").write_bytes(b"SECRET")

    def move():
        (seat.workspace / ("a/" * 12)).rename(seat.workspace / "moved")

    with pytest.raises(WorkspaceError, match="changed"):
        save_while(seat, lambda: after("lstat", os.fsencode(bottom.name), move))


def test_unlocking_a_folder_that_becomes_a_link_changes_no_mode_outside(folder, after):
    with as_ordinary_user():
        seat = Seat(folder)
        (outside := folder / "outside").mkdir(0o300)
        (victim := seat.workspace / "victim").mkdir(0o200)

        with pytest.raises(WorkspaceError, match="changed"):
            save_while(
                seat, lambda: after("lstat", b"victim", lambda: replace_with_link(victim, outside))
            )

    assert outside.stat().st_mode & 0o777 == 0o300


def test_a_file_that_shrinks_while_it_is_read_fails_the_save(seat, after):
    victim = seat.write("victim", b"public")

    with pytest.raises(WorkspaceError, match="changed"):
        save_while(seat, lambda: after("lstat", b"victim", lambda: victim.write_bytes(b"")))


@pytest.mark.parametrize("race", ["folder", "file", "fifo"])
def test_a_link_planted_during_a_restore_is_not_written_through(seat, outside, after, race):
    seat.write("folder/new")
    seat.write("later")
    os.mkfifo(seat.workspace / "pipe", 0o711)
    seat.save()
    woken = seat.successor()
    root = woken.workspace
    plans = {
        "folder": ("mkdir", b"folder", lambda: replace_with_link(root / "folder", outside)),
        "file": ("mkdir", b"folder", lambda: (root / "later").symlink_to(outside / "file")),
        "fifo": ("mkfifo", b"pipe", lambda: replace_with_link(root / "pipe", outside / "file")),
    }
    after(*plans[race])

    with pytest.raises(WorkspaceError, match="cannot be restored"):
        woken.restore()
    assert not os.listdir(root)


@pytest.mark.parametrize("call", ["push", "pull"])
def test_a_transfer_cancelled_while_the_store_hangs_leaves_nothing(seat, call):
    seat.write("a")
    seat.write("b", random.randbytes(24 * MIB))
    if call == "pull":
        seat.save()
        seat = seat.successor()
        assert len(seat.layers) > 3, "the pack that hangs must not be the last, with the index"
    real_pull = seat.blobs.pull

    async def scenario():
        hanging = asyncio.Event()

        async def hang(*_):
            hanging.set()
            await asyncio.Future()

        async def pull(layer):
            async for piece in real_pull(layer):
                yield piece
                while layer == seat.layers[2]:
                    await (hang() if os.listdir(seat.workspace) else asyncio.sleep(0.001))

        seat.blobs.push, seat.blobs.pull = hang, pull
        task = asyncio.create_task(seat.saving() if call == "push" else seat.restoring())
        await hanging.wait()
        while not task.done():
            task.cancel()
            await asyncio.sleep(0.001)
        assert task.cancelled()
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert not [t for t in threading.enumerate() if t.name.startswith("snapshot")]

    asyncio.run(scenario())

    assert not [path for path in seat.scratch.rglob("*") if path.is_file()]
    assert call == "push" or not os.listdir(seat.workspace)


def test_a_save_cancelled_while_still_lets_the_tenant_go_at_once(seat, monkeypatch):
    seat.write("a")
    reading, resumed, real = threading.Event(), threading.Event(), contents.read

    def read(*arguments):
        reading.set()
        assert resumed.wait(30)
        return real(*arguments)

    @contextlib.asynccontextmanager
    async def still():
        try:
            yield
        finally:
            resumed.set()

    async def scenario():
        task = asyncio.create_task(seat.saving(still=still))
        await asyncio.to_thread(reading.wait, 30)
        task.cancel()
        await asyncio.wait([task], timeout=20)
        assert task.cancelled()

    monkeypatch.setattr(contents, "read", read)
    asyncio.run(scenario())

    assert not seat.blobs.pushed
