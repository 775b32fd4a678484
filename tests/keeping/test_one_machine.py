import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness.backends import eventually
from harness.keeping import OPEN_BANK, TERMS, audit, call, unpacked
from harness.snapshot_stores import repository_of
from harness.waiting import alive, until
from hotseat.backends.local import parking
from hotseat.model.errors import InstanceGone, StartFailed
from hotseat.snapshots.history import Fenced
from hotseat.snapshots.keeping import Terms
from hotseat.snapshots.stores.protocol import SnapshotUnavailable
from hotseat.snapshots.workspace import WorkspaceTooLarge

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("machine", ["folder", "registry"], indirect=True)
async def test_a_workspace_wakes_as_its_lifespan_left_it(machine, tmp_path):
    first = await machine.wake(1)
    assert await call(first) == 1
    saved = await machine.keeper.save(first, TERMS)
    again = await machine.keeper.save(first, TERMS)
    assert (saved.changed, saved.tag, saved.code_writes) == (True, "1-1", ())
    assert (again.changed, again.tag, again.sent_bytes) == (False, "1-1", 0)

    assert (await machine.hibernate(1)).final
    assert sorted(os.listdir(await unpacked(machine.history, tmp_path))) == ["lifespan", "tally.db"]
    second = await machine.wake(2)
    assert await call(second) == 2
    assert await call(second, "cat lifespan; readlink main.py") == "up\ndown\nup\n../code/main.py\n"
    await eventually(lambda: not os.listdir(machine.folder.workspaces))


@pytest.mark.parametrize("rival", ["saves", "wakes"])
async def test_what_was_unpacked_ahead_of_the_epoch_is_undone_if_a_rival_comes_between(
    machine, monkeypatch, rival
):
    await call(await machine.wake(1), "touch old")
    await machine.hibernate(1)
    instance = await machine.claimed(2)
    folder = machine.instances.folder_of(instance)
    repository = type(repository_of(machine.history))
    put = repository.put

    async def put_late(*arguments):
        monkeypatch.undo()
        await eventually(lambda: "old" in os.listdir(folder.workspace))
        if rival == "saves":
            await machine.history.commit(1, [], final=True, workspace_bytes=0)
        else:
            await machine.history.begin(3, "elsewhere")
        return await put(*arguments)

    monkeypatch.setattr(repository, "put", put_late)
    with pytest.raises(Fenced) if rival == "wakes" else contextlib.nullcontext():
        await machine.keeper.restore(instance, TERMS)
    assert not os.listdir(folder.workspace)


async def test_a_tenants_own_file_outranks_the_code_and_a_write_into_that_is_named(machine):
    first = await machine.wake(1)
    await call(first, 'rm main.py; echo own >main.py; echo lost >"$HOTSEAT_CODE/db.sqlite3"')
    assert (await machine.keeper.save(first, TERMS)).code_writes == ("db.sqlite3",)
    await machine.hibernate(1)
    assert await call(await machine.wake(2), "cat main.py") == "own\n"


async def test_a_version_that_fails_to_start_leaves_no_write_and_loses_nothing(machine):
    await machine.wake(1)
    before = await machine.hibernate(1)
    with pytest.raises(StartFailed, match="lifespan"):
        await machine.wake(2, STARTUP="failed")
    after = await machine.hibernate(2)
    assert (after.epoch, after.final, after.layers) == (2, True, before.layers)


async def test_a_workspace_that_is_lost_is_not_passed_off_as_saved(machine):
    instance = await machine.wake(1)
    shutil.rmtree(machine.instances.folder_of(instance).root)
    assert not (await machine.hibernate(1)).final


async def test_a_busy_database_is_saved_as_of_one_instant_and_its_daemon_ends_with_it(
    machine, tmp_path
):
    instance = await machine.wake(1)
    await call(instance, f"env -i {OPEN_BANK}")
    daemon = int(await call(instance, "cat bank.pid"))
    await eventually(lambda: call(instance, "find bank.db-wal -size +8"))
    try:
        for _ in range(3):
            assert (await machine.keeper.save(instance, TERMS)).changed
            audit(await unpacked(machine.history, tmp_path))
        assert psutil.Process(daemon).status() != psutil.STATUS_STOPPED
        await machine.release()
        assert not alive(daemon)
    finally:
        if alive(daemon):
            os.kill(daemon, signal.SIGKILL)


def test_nothing_stays_stopped_when_the_saver_is_killed():
    saver = """if True:
        import asyncio, sys
        from hotseat.snapshots.stillness import still
        async def main():
            async with still(lambda: [int(sys.argv[1])]):
                await asyncio.sleep(60)
        asyncio.run(main())
    """
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as tenant:
        status = psutil.Process(tenant.pid).status
        try:
            with subprocess.Popen([sys.executable, "-c", saver, str(tenant.pid)]) as process:
                until(lambda: status() == psutil.STATUS_STOPPED)
                process.kill()
            until(lambda: status() != psutil.STATUS_STOPPED)
        finally:
            tenant.kill()


async def test_a_release_cuts_a_save_short_and_still_parks_the_workspace(machine, monkeypatch):
    instance = await machine.wake(1)
    committing = asyncio.Event()

    async def hang(*_, **__):
        committing.set()
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(type(machine.history), "commit", hang)
        saving = asyncio.create_task(machine.keeper.save(instance, TERMS))
        await committing.wait()
        await machine.release()
    with pytest.raises(InstanceGone):
        await saving
    assert (await machine.hibernate(1)).final


async def test_a_workspace_that_cannot_be_saved_serves_on_without_the_store(machine):
    assert await call(await machine.wake(1)) == 1
    with machine.store_away():
        with pytest.raises(SnapshotUnavailable):
            await machine.hibernate(1)
        await machine.restart()
        with pytest.raises(StartFailed):
            await machine.wake(1, STARTUP="failed")
        await machine.release()
        assert await machine.keeper.has_left_workspace(machine.seat)
        second = await machine.wake(1)
        assert not await machine.keeper.has_left_workspace(machine.seat)
        assert await call(second) == 2
        assert await call(second, "cat lifespan; stat -c %a tally.db") == "up\ndown\nup\n600\n"
    assert (await machine.hibernate(1)).final
    assert await call(await machine.wake(2)) == 3


@pytest.mark.parametrize("synced", [True, False])
async def test_after_a_reboot_a_workspace_counts_if_it_had_reached_the_disk(
    machine, monkeypatch, synced
):
    instance = await machine.wake(1)
    await call(instance)
    await machine.stack.aclose()
    os.kill(instance.pid, signal.SIGKILL)
    await eventually(lambda: not alive(instance.pid))
    if not synced:
        (parking.kept(machine.instances.folder_of(instance)) / "synced").unlink()
    monkeypatch.setattr(parking, "boot_id", lambda: "another")

    await machine.restart()
    assert (await machine.hibernate(1)).final == synced
    assert bool([*machine.folder.set_aside.glob("*/workspace/tally.db")]) != synced


async def test_a_limit_refuses_a_live_save_but_neither_the_last_one_nor_a_wake(machine):
    tight = Terms(max_bytes=1000)
    instance = await machine.wake(1, tight)
    await call(instance)
    with pytest.raises(WorkspaceTooLarge):
        await machine.keeper.save(instance, tight)
    await machine.hibernate(1, tight)
    assert await call(await machine.wake(2, tight)) == 2


@pytest.mark.parametrize("by", ["deletion", "restore"])
async def test_what_was_left_is_discarded_once_an_operator_has_overruled_it(machine, by):
    await machine.wake(1)
    await (machine.history.delete() if by == "deletion" else machine.history.restore("1-0"))
    assert await machine.hibernate(1) == await machine.history.latest()
    assert not await machine.keeper.has_left_workspace(machine.seat)
    assert not machine.folder.set_aside.exists()


async def test_what_was_left_is_set_aside_once_another_installation_has_woken_the_seat(machine):
    instance = await machine.wake(1)
    await call(instance)
    await machine.history.begin(2, "elsewhere")
    with pytest.raises(Fenced):
        await machine.keeper.save(instance, TERMS)
    with pytest.raises(Fenced) as refusal:
        await machine.hibernate(1)
    place = Path(re.search(r"are in (\S+),", str(refusal.value))[1])
    assert (place / "tally.db").exists()
    await machine.keeper.discard(machine.seat)
    assert not place.exists()


async def test_a_warm_server_that_wrote_to_the_workspace_begins_no_epoch(machine):
    instance = await machine.claimed(1)
    Path(machine.instances.folder_of(instance).workspace, "early").touch()
    with pytest.raises(StartFailed, match="already holds early"):
        await machine.keeper.restore(instance, TERMS)
    assert await machine.history.highest_epoch() == 0
