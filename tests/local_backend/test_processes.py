import asyncio
import contextlib
import os
import signal
import sqlite3
import subprocess
import sys

import psutil
import pytest
from msgspec.structs import replace

from harness import alive, until
from hotseat.backends.local import processes
from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import PoolSpec, PoolVersion, Runtime
from hotseat.model.values import from_json, to_json

POOL = Key("default", "pool")
WAITING = PoolVersion(revision="a", spec=PoolSpec(runtime=Runtime.EXEC))
SHELL = ("sh", "-c", "sleep 600 & wait")

# A controller that stops for good after the fork, where it would record the pid.
STALLS = """
import asyncio, sys, time
from pathlib import Path
from hotseat.backends.local import processes
from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.keys import Key
from hotseat.model.pools import PoolSpec, PoolVersion

def stall(pid):
    print(pid, flush=True)
    time.sleep(120)

async def main():
    processes.started = stall
    async with open_backend(StateFolder(Path(sys.argv[1]))) as (_, instances):
        await instances.create(Key("default", "p"), PoolVersion(revision="a", spec=PoolSpec()))
        await asyncio.sleep(120)

asyncio.run(main())
"""


@pytest.fixture
def folder(tmp_path):
    folder = StateFolder(tmp_path / "state")
    with folder.hold():
        yield folder
        with_backend(folder, lambda instances: instances.release_all(asyncio.Event()))


@pytest.fixture
def spawn():
    """Start a process in a session of its own, to be killed after the test."""
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            process = subprocess.Popen(command, start_new_session=True, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def with_backend(folder, work):
    async def run():
        async with open_backend(folder) as (_, instances):
            return await work(instances)

    return asyncio.run(run())


async def eventually(condition):
    return await asyncio.to_thread(until, condition)


async def start_warm(instances):
    key = (await instances.create(POOL, WAITING)).key
    await eventually(lambda: instances.watch()[key].phase is Phase.WARM)
    return instances.watch()[key]


async def start_shell(instances):
    """An instance, and its child."""
    version = PoolVersion(revision="b", spec=PoolSpec(runtime=Runtime.HTTP, command=SHELL))
    key = (await instances.create(POOL, version)).key
    pid = await eventually(lambda: instances.watch()[key].pid)
    (child,) = await eventually(psutil.Process(pid).children)
    return instances.watch()[key], child


async def only(instances):
    (instance,) = instances.watch().values()
    return instance


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid))


def test_one_that_was_adopted_dead_and_so_has_no_mark_is_not_taken_for_alive(spawn):
    (ended := spawn("true")).wait()

    assert not processes.Process(ended.pid, None).alive


def test_a_living_process_is_adopted_watched_and_can_be_released(folder):
    async def start_two(instances):
        return await asyncio.gather(start_warm(instances), start_warm(instances))

    async def adopt(instances):
        assert [instances.watch()[i.key] for i in (dies, stays)] == [dies, stays]
        kill(dies.pid)
        await eventually(lambda: instances.watch()[dies.key].ended)
        await instances.release(stays)

    dies, stays = with_backend(folder, start_two)
    with_backend(folder, adopt)

    assert not alive(stays.pid)
    assert [path.name for path in folder.instances.iterdir()] == [f"{dies.name}.default"]


def test_a_stranger_with_an_instances_pid_is_never_signalled(folder, spawn):
    kill(with_backend(folder, start_warm).pid)
    stranger = spawn("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with contextlib.closing(sqlite3.connect(folder.database)) as db, db:
        (body,) = db.execute("SELECT body FROM instances").fetchone()
        moved = replace(from_json(body, Instance), pid=stranger.pid)
        db.execute("UPDATE instances SET body = ?", [to_json(moved)])

    async def adopt_and_release(instances):
        assert (await only(instances)).ended
        await instances.release(await only(instances))

    with_backend(folder, adopt_and_release)

    assert stranger.communicate(b"still here")[0] == b"still here"
    assert stranger.returncode == 0


@pytest.mark.parametrize("through_link", [False, True])
def test_what_an_instance_left_running_unwatched_is_ended(folder, tmp_path, through_link):
    instance, child = with_backend(folder, start_shell)
    kill(instance.pid)
    assert alive(child.pid)
    (tmp_path / "link").symlink_to(folder.root)

    with_backend(StateFolder(tmp_path / "link") if through_link else folder, only)

    until(lambda: not alive(child.pid), 10)


def test_an_instance_that_dies_just_as_it_is_released_leaves_no_child(folder):
    async def run(instances):
        instance, child = await start_shell(instances)
        kill(instance.pid)  # Without letting the loop notice.
        await instances.release(instance)
        return child

    child = with_backend(folder, run)
    until(lambda: not alive(child.pid), 10)


@pytest.mark.parametrize("parent_too", [False, True])
def test_no_process_leaks_if_the_controller_dies_between_fork_and_record(folder, spawn, parent_too):
    controller = spawn(sys.executable, "-c", STALLS, folder.root, stdout=subprocess.PIPE)
    forked = psutil.Process(int(controller.stdout.readline()))
    parent = forked.ppid()

    if parent_too:
        kill(parent)
    controller.kill()

    try:
        until(lambda: not alive(forked.pid) and not alive(parent), 10)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            forked.kill()
    assert with_backend(folder, only).ended


def test_instances_released_at_any_point_of_their_start_leave_nothing(folder):
    async def run(instances):
        parent = psutil.Process((first := await start_warm(instances)).pid).parent()
        for turns in range(30):
            instance = await instances.create(POOL, WAITING)
            for _ in range(turns):
                await asyncio.sleep(0)
            await instances.release(instance)
        await instances.release(await start_warm(instances))
        await instances.release(first)
        await eventually(lambda: not parent.children())

    with_backend(folder, run)
    assert [*folder.instances.iterdir(), *folder.logs.glob("*/*")] == []


def test_a_process_that_ignores_sigterm_is_killed_after_its_grace(spawn):
    stubborn = spawn("sh", "-c", "trap '' TERM; echo; sleep 600", stdout=subprocess.PIPE)
    stubborn.stdout.readline()

    asyncio.run(processes.Process(stubborn.pid, processes.started(stubborn.pid)).stop(0.1))

    assert stubborn.wait(30) == -signal.SIGKILL


def test_stopping_does_not_wait_for_a_zombie_that_nobody_reaps(spawn):
    sleeper = spawn("sleep", "600")
    process = processes.Process(sleeper.pid, processes.started(sleeper.pid))

    asyncio.run(asyncio.wait_for(process.stop(600), 10))

    assert sleeper.wait(30) == -signal.SIGTERM
