"""The process that is a foreign server's gate on one machine."""

import signal
import socket

import pytest

from harness import alive, until
from harness.diary import answer_on, head, record_of, until_counted


def gate_of(server, tenant):
    """Its pid and port."""
    port = record_of(server, tenant).gate_port
    [pid] = [
        process.pid
        for process in server.descendants()
        if "hotseat.cli.gate_parent" in process.cmdline()
        if any(connection.laddr.port == port for connection in process.net_connections("tcp"))
    ]
    return pid, port


def test_a_gate_outlives_up_with_its_count_and_ends_with_its_instance(up, diary, release):
    server = up(diary.pools()[1], diary.function("exec"))
    tenants = ("busy", "gateless", "unwatched", "serverless")
    instances = {tenant: server.call(tenant=tenant, function="exec").instance for tenant in tenants}
    gates = {tenant: gate_of(server, tenant) for tenant in tenants}
    caller = server.connect(head("exec", "busy", f"name=a&until={release}"))
    diary.until_begun("busy", "a")

    server.stop(signal.SIGKILL)
    caller.close()
    server.kill(gates["unwatched"][0])
    server.kill(record_of(server, "serverless").pid)
    until(lambda: not alive(gates["serverless"][0]))
    server.start()
    server.kill(gates["gateless"][0])

    with socket.socket(type=socket.SOCK_DGRAM) as rival, pytest.raises(OSError, match="in use"):
        rival.bind(("127.0.0.1", gates["busy"][1]))
    waiting = server.connect(head("exec", "busy", "name=b"))
    until_counted(server, "busy", 0, 1)
    release.touch()
    assert answer_on(waiting).instance == instances["busy"]
    assert diary.story("busy").endswith("+a -a +b -b")
    for tenant in tenants[1:]:
        answer = server.call(tenant=tenant, function="exec")
        assert answer.status == 200
        assert answer.instance != instances[tenant]
    assert any("lost its gate" in event["message"] for event in server.items("events"))

    left = [gates["busy"][0], *(process.pid for process in server.descendants())]
    server.stop(signal.SIGKILL)
    server.cli("down")
    until(lambda: not any(map(alive, left)))
