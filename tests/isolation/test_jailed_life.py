"""What holds for a plain process holds for a jailed one."""

import contextlib
import hashlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import alive, function, until
from harness.jails import SERVER, inmates, inside, instance_of, jail_env, reading
from harness.sleepers import Seat

RUNTIMES = ("python", "exec", "http")
STATEFUL = {"state": "workspace", "snapshots": {"every": "1s"}}


@pytest.fixture(scope="module")
def server(module_up):
    pairs = [inmates(runtime, name=runtime) for runtime in RUNTIMES]
    more = [
        function("probe", pool="python"),
        function("large", pool="python", code={"path": "large"}),
    ]
    pairs += [
        inmates("python", name="kept", app=STATEFUL),
        inmates("exec", name="gated", app={"concurrency": 1, "scale": {"max": 1}}),
        inmates("python", name="metered", app={"scale": {"max": 2, "targetMemory": "100Mi"}}),
    ]
    large = {f"large/part{n}.py": f"N = {n}" for n in range(20)}
    files = SERVER | large | {"large/main.py": SERVER["server.py"]}
    return module_up(*(e for pair in pairs for e in pair), *more, env=jail_env(), files=files)


def processes_of(instance):
    warden = psutil.Process(instance["pid"])
    return [warden, *warden.children(recursive=True)]


def logs(server, name, tenant):
    return server.cli("logs", name, "--tenant", tenant).stdout


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_server_finishes_after_sigterm_and_nothing_of_its_jail_is_left(server, runtime):
    daemon = "subprocess.Popen(['sleep', '600'], start_new_session=True); print('hi', flush=True)"
    inside(server, runtime, daemon, "leaver")
    processes = processes_of(instance_of(server, runtime, "leaver"))
    processes[0].terminate()
    until(lambda: not any(alive(process.pid) for process in processes))
    said = logs(server, runtime, "leaver")
    assert "hi" in said
    assert "goodbye" in said


def test_a_jail_ends_with_its_warden_and_the_seat_gets_another(server):
    inside(server, "python", "subprocess.Popen(['sleep', '600'], start_new_session=True)", "lost")
    processes = processes_of(first := instance_of(server, "python", "lost"))
    server.kill(first["pid"])
    until(lambda: not any(alive(process.pid) for process in processes))
    assert inside(server, "python", "result = 1", "lost") == 1


@pytest.mark.parametrize(
    ("ending", "told"),
    [("os._exit(7)", "exited with status 7"), ("os.kill(os.getpid(), 9)", "killed by SIGKILL")],
)
def test_how_a_server_ended_is_told(server, ending, told):
    assert server.call(tenant="crash", function="python", method="POST", body=ending).status == 502
    until(lambda: any(told in event["message"] for event in server.items("events")))


@pytest.mark.parametrize("runtime", ["python", "exec"])
def test_a_failed_start_keeps_its_traceback(server, runtime):
    answer = server.call(tenant="broken", function=runtime)
    assert (answer.status, answer.error) == (502, "start-failed")
    until(lambda: "told to fail" in "".join(server.messages("StartFailed", function=runtime)))


def test_large_bodies_pass_both_ways(server):
    body = os.urandom(20_000_000)
    answer = server.call(tenant="acme", function="probe", method="POST", body=body)
    assert answer.json["sha256"] == hashlib.sha256(body).hexdigest()
    assert inside(server, "python", "result = '0123456789' * 2_000_000") == "0123456789" * 2_000_000


def test_code_that_was_copied_ahead_arrives_in_a_jail_that_stands(server):
    until(lambda: len([*server.state.glob("code/unpacked/**/part19.py")]) > 1)
    for tenant in ("acme", "globex"):
        assert inside(server, "large", "from part19 import N as result", tenant) == 19


def test_the_gate_keeps_a_jailed_servers_limit(server):
    alone = """
import time
os.mkdir("busy")
time.sleep(0.05)
os.rmdir("busy")
result = "alone"
"""
    with ThreadPoolExecutor(6) as callers:
        assert set(callers.map(lambda _: inside(server, "gated", alone), range(6))) == {"alone"}


def test_a_jailed_workspace_is_saved_awake_and_again_after_its_shutdown(server):
    inside(server, "kept", "open('diary', 'w').write('begun;')")
    seat = Seat(server, "acme", "kept")
    until(lambda: seat.report["lastSnapshotAt"])
    assert inside(server, "kept", reading("diary")) == "begun;"
    seat.hibernate()
    assert inside(server, "kept", reading("diary")) == "begun;goodbye;"


def test_what_a_jail_uses_is_metered(server):
    inside(server, "metered", "sys.kept = b'x' * 150_000_000")
    until(lambda: len(server.instances("Serving", function="metered")) == 2)


def test_jails_serve_on_after_up_is_killed_even_in_the_middle_of_a_save(up):
    server = up(*inmates("python", name="kept", app=STATEFUL), env=jail_env())
    inside(server, "kept", "sys.kept = 42")
    instance = instance_of(server, "kept")
    server.stop(signal.SIGKILL)
    for process in (processes := processes_of(instance)):
        process.suspend()
    try:
        server.start()
        assert inside(server, "kept", "result = sys.kept") == 42
        assert server.stop() == 0
        assert not any(alive(process.pid) for process in processes)
    finally:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
