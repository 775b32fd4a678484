import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from msgspec.structs import replace

from harness.backends import eventually
from hotseat.backends.local import meter as metering, process_table
from hotseat.backends.local.meter import LocalMeter
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key
from hotseat.model.pools import Runtime
from hotseat.model.values import now

pytestmark = pytest.mark.anyio

MIB = 1 << 20
OBEDIENT = """
import os, sys, time
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
def child(work):
    done, tell = os.pipe()
    if not (pid := os.fork()):
        work(); os.write(tell, b"."); time.sleep(600)
    os.read(done, 1)
    return pid
for line in sys.stdin:
    exec(line); print(flush=True)
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def tick(monkeypatch):
    """Moves the meter's clock on by a second, so that a rate is the CPU time used meanwhile."""
    clock = [time.monotonic()]
    monkeypatch.setattr(metering, "monotonic", lambda: clock[0])
    return lambda: clock.append(clock.pop() + 1)


class Server:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(
            [sys.executable, "-Sc", OBEDIENT], start_new_session=True, bufsize=0, **pipes
        )
        self.do("pass")
        self.instance = instance_of(self.process.pid)

    def do(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        return self.process.stdout.readline()


def instance_of(pid):
    return Instance(
        name=f"python-{pid}",
        pool=Key("default", "python"),
        pool_revision="r1",
        runtime=Runtime.PYTHON,
        phase=Phase.SERVING,
        since=now(),
        created_at=now(),
        host="127.0.0.1",
        port=1,
        pid=pid,
    )


@pytest.fixture
def server():
    server = Server()
    with server.process:
        yield server
        os.killpg(server.process.pid, signal.SIGKILL)


@pytest.fixture
def read(server, tick):
    meter = LocalMeter()

    async def read():
        tick()
        return (await meter.read([server.instance])).get(server.instance.key)

    return read


@pytest.mark.parametrize("through_psutil", [False, True])
async def test_cpu_is_a_rate_between_two_readings(server, read, monkeypatch, through_psutil):
    if through_psutil:
        monkeypatch.setattr(process_table.sys, "platform", "darwin")
    first = await read()
    assert first.cpu_cores is None
    assert first.memory_bytes > MIB
    server.do("burn(0.1)")
    assert (await read()).cpu_cores == pytest.approx(0.1, abs=0.04)
    assert (await read()).cpu_cores < 0.03


async def test_a_child_counts_once_whether_or_not_a_reading_saw_it_alive(server, read):
    await read()
    server.do("pid = child(lambda: burn(0.1))")
    assert (await read()).cpu_cores == pytest.approx(0.1, abs=0.04)
    server.do("os.kill(pid, 9); os.wait()")
    assert (await read()).cpu_cores < 0.05
    await read()
    server.do("os.kill(child(lambda: burn(0.1)), 9); os.wait()")
    assert (await read()).cpu_cores == pytest.approx(0.1, abs=0.04)


async def test_an_orphan_still_counts(server, read):
    await read()
    server.do("os.kill(child(lambda: child(lambda: burn(0.1))), 9); os.wait()")
    assert (await read()).cpu_cores == pytest.approx(0.1, abs=0.05)


async def test_memory_that_forks_share_counts_once(server, read):
    before = (await read()).memory_bytes
    server.do("held = b'x' * (40 << 20); child(int); child(int)")
    assert (await read()).memory_bytes - before == pytest.approx(42 * MIB, abs=6 * MIB)


async def test_a_process_that_began_after_the_instance_is_not_taken_for_it(server):
    earlier = replace(server.instance, since=now() - timedelta(minutes=1))
    assert await LocalMeter().read([earlier]) == {}


async def test_nothing_is_read_or_kept_of_an_instance_that_has_gone(server):
    meter = LocalMeter()
    assert await meter.read([server.instance])
    assert await meter.read([replace(server.instance, ended="exited")]) == {}
    server.process.kill()

    async def gone():
        return not await meter.read([server.instance])

    await eventually(gone)
    assert not meter._accounts
    assert not meter.problem()
