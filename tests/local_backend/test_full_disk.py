"""A state folder whose disk is full, which is a small tmpfs in a mount namespace of the test's."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import function, pool, server as server_module, until
from harness.sleepers import Seat, counter

ROOT = os.getuid() == 0


@pytest.fixture
def server(up, monkeypatch):
    server = up(pool(), counter(), function("plain"), start=False)
    server.state.mkdir()
    script = 'mount -t tmpfs -o size=64m,nr_inodes=2k,mode=700 tmpfs "$0" && echo && cat'
    unshare = ["unshare", "-m" if ROOT else "-rm", "sh", "-c", script, server.state]
    with subprocess.Popen(unshare, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        enter = ["nsenter", f"--target={holder.pid}", "--mount", f"--wdns={server.folder}"]
        enter += [] if ROOT else ["--user", "--preserve-credentials"]
        monkeypatch.setattr(server_module, "HOTSEAT", [*enter, *server_module.HOTSEAT])
        server.state = Path(f"/proc/{holder.pid}/root{server.state}")
        try:
            yield server.start()
        finally:
            print(server.output)
            server.close()
            server.process = None


def fill(folder):
    """With bytes and with inodes."""
    with contextlib.suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    with contextlib.suppress(OSError):
        while True:
            (folder / f"filler-{os.urandom(8).hex()}").touch()
    assert os.statvfs(folder).f_bfree == 0


def await_rest(server):
    until(lambda: len(server.instances("Warm")) == 2 and not server.instances("Draining"))


def test_the_tenant_that_filled_the_disk_can_be_deleted_and_the_others_are_served(server):
    hog, neighbour = Seat(server, "hog"), Seat(server, "neighbour")
    instance, plain = hog.call().instance, server.call(function="plain").instance
    neighbour.add()
    await_rest(server)
    fill(server.state / "instances" / f"{instance}.default" / "workspace")

    assert server.call(function="plain").instance == plain
    assert "No space left" in neighbour.try_to_hibernate().body.decode()
    assert hog.delete().status == 200

    until(lambda: Seat(server, "newcomer").call().status == 200)
    neighbour.hibernate()
    assert (neighbour.add(), hog.add()) == (2, 1)


def test_a_sleeping_seat_can_be_deleted_from_a_full_store_and_so_can_the_next(server):
    seats = [Seat(server, name) for name in "ab"]
    for seat in seats:
        seat.call("/?ballast=1000000")
        seat.hibernate()
    await_rest(server)

    for seat in seats:
        fill(server.state)
        assert seat.delete().status == 200
        assert os.statvfs(server.state).f_bfree * 4096 > 500_000


def test_up_is_killed_adopts_and_stops_with_a_database_that_takes_no_write(server):
    seat, doomed = Seat(server, "acme"), Seat(server, "doomed")
    seat.add()
    pid, plain = doomed.call().json["pid"], server.call(function="plain").instance
    await_rest(server)
    fill(server.state)

    def apply(size):
        bulky = pool("bulky", warm={"min": 0}, env={"PADDING": os.urandom(size // 2).hex()})
        return server.api("POST", "/api/v1/apply", json.dumps([bulky]))

    for size in (100_000, 16):
        while (answer := apply(size)).status == 200:
            pass
    assert "make room on its disk" in answer.body.decode()
    server.stop(signal.SIGKILL)
    server.kill(pid)

    server.start()

    assert server.call(function="plain").instance == plain
    assert server.stop() == 0
    for filler in server.state.glob("filler*"):
        filler.unlink()
    server.start()
    assert seat.add() == 2
