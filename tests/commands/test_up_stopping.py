import contextlib
import http.client
import os
import signal
import socket

import psutil
import pytest

from harness import alive, function, pool, until

FREE_PORTS = ("--port", "0", "--api-port", "0")


def descendants(server):
    return [child.pid for child in psutil.Process(server.process.pid).children(recursive=True)]


def open_request(server):
    """A request that is running, and the file that lets it end."""
    release = server.folder / "release"
    connection = server.begin(f"/?until={release}")
    until(lambda: any(instance["inFlight"] for instance in server.items("instances")))
    return connection, release


def status_of(connection):
    with connection, contextlib.suppress(ConnectionError):
        response = http.client.HTTPResponse(connection)
        response.begin()
        response.read()
        return response.status
    return None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_drains_an_open_request_stops_every_process_and_exits_0(up, number):
    server = up(pool(), function())
    connection, release = open_request(server)
    processes = descendants(server)

    server.process.send_signal(number)
    until(lambda: server.api("GET", "/readyz").status == 503)
    release.touch()

    assert status_of(connection) == 200
    assert server.process.wait(30) == 0
    assert not list(filter(alive, processes))


def test_a_request_that_never_ends_is_cut_after_the_shutdown_timeout(up):
    server = up(pool(), function(), arguments=["--shutdown-timeout", "200ms"])
    connection, _ = open_request(server)
    processes = descendants(server)

    server.process.terminate()

    assert server.process.wait(40) == 0
    assert status_of(connection) != 200
    assert not list(filter(alive, processes))


def test_further_signals_cut_open_requests_and_it_still_exits_0(up):
    server = up(pool(), function(), arguments=["--shutdown-timeout", "1h"])
    connection, _ = open_request(server)
    processes = descendants(server)

    until(lambda: server.process.send_signal(signal.SIGINT) or server.process.poll() is not None)

    assert server.process.returncode == 0
    assert status_of(connection) != 200
    assert not list(filter(alive, processes))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_it_reads_its_files_exits_0(up, spawn, number):
    project = up(start=False)
    os.mkfifo(project.folder / "slow.yaml")
    process = spawn(project, "up", "slow.yaml", *FREE_PORTS)

    with (project.folder / "slow.yaml").open("w"):
        process.send_signal(number)
        assert process.wait(30) == 0


def test_a_signal_as_it_takes_the_state_folder_also_stops_what_a_crash_left(up, spawn):
    server = up(pool(), function())
    pid = server.call().json["pid"]
    server.stop(signal.SIGKILL)
    process = spawn(server, "up", *FREE_PORTS)
    children = until(psutil.Process(process.pid).children)

    process.terminate()

    assert process.wait(30) == 0
    assert not list(filter(alive, [pid, *(child.pid for child in children)]))


def test_a_signal_while_a_pool_is_starting_stops_its_instances(up, spawn):
    never_ready = pool(runtime="http", command=["sh", "-c", "echo $$ >> pids; exec sleep 100"])
    project = up(never_ready, start=False)
    process = spawn(project, "up", *FREE_PORTS)
    pids = project.write("pids", "")
    until(pids.read_text)

    process.terminate()

    assert process.wait(30) == 0
    assert not any(alive(int(pid)) for pid in pids.read_text().split())


def test_a_start_that_is_refused_late_leaves_nothing_running(up):
    server = up(pool(), function())
    assert server.stop() == 0
    # Within the limit as written, and past it once its line ends are escaped for the API.
    inline = "".join(["      #\n"] * 10 + ["      " + "\\" * 1000 + "\n"] * 2200)
    head = "apiVersion: hotseat.dev/v1\nkind: Function\nmetadata: {name: big}\n"
    server.write("big.yaml", f"{head}spec:\n  pool: python\n  code:\n    inline: |\n{inline}")

    assert "4 MiB" in server.cli("up", "big.yaml", *FREE_PORTS, status=2).stderr

    assert not list((server.state / "instances").iterdir())


def test_systemd_is_told_when_it_is_ready_and_when_it_stops(up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The path of a socket has a short limit.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(30)
        project = up(pool(), function(), env={"NOTIFY_SOCKET": "notify"}, start=False)
        (project.folder / "notify").symlink_to(tmp_path / "notify")
        project.start()

        assert systemd.recv(100) == b"READY=1"
        assert "NOTIFY_SOCKET" not in project.call().json["env"]
        assert project.stop() == 0
        assert systemd.recv(100) == b"STOPPING=1"


def test_down_stops_a_running_up_and_keeps_its_resources(up):
    server = up(pool(), function())
    server.call()
    processes = descendants(server)

    server.cli("down")

    assert server.process.poll() == 0
    assert not list(filter(alive, processes))
    (server.folder / "hotseat.yaml").unlink()
    assert server.start().call().status == 200


def test_down_stops_what_a_killed_up_left(up):
    server = up(pool(), function())
    pid = server.call().json["pid"]
    processes = descendants(server)
    server.stop(signal.SIGKILL)
    assert alive(pid)
    assert "no Hotseat is running" in server.cli("get", "pools", status=1).stderr

    assert "left running" in server.cli("down").stdout

    assert not alive(pid)
    until(lambda: not list(filter(alive, processes)))


def test_down_with_nothing_there_succeeds_and_makes_nothing(up):
    project = up(start=False)

    assert "nothing to stop" in project.cli("down").stdout
    assert not project.state.exists()
