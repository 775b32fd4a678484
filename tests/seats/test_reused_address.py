"""A dead instance's address goes to another tenant while a router's view is stale."""

import http.client
import json
import os
import socket
import sys

import psutil

from harness import function, pool, until


def squeeze_ports(tmp_path, first, count, *, locked=True):
    """The environment of an `up` that has only these ports, so that it must reuse them."""
    lines = [
        "from hotseat.backends.local.ports import Ports",
        "make = Ports.__init__",
        f"Ports.__init__ = lambda self: make(self, range({first}, {first + count}))",
        # Or the kernel's memory of a closed connection would keep a port out of use for a minute.
        "import hotseat.backends.local.ports as ports; ports._is_free = lambda port: True",
    ]
    if not locked:
        lines += ["Ports.hold = lambda self, port: True"]
    (tmp_path / "sitecustomize.py").write_text("\n".join(lines))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))}


def free_ports(count):
    """Below the range that every other test's instances use."""
    for first in range(15_000, 20_000, count):
        try:
            for port in range(first, first + count):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        return first
    raise AssertionError("no free ports")


def ports_connected_to(port):
    """Closed connections count too, as the kernel remembers them for a minute."""
    return {c.laddr.port for c in psutil.net_connections("tcp") if c.raddr and c.raddr.port == port}


def read(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def test_a_gate_turns_back_a_stale_routers_request_which_then_reaches_its_own_seat(up, tmp_path):
    stale = up(pool(), function())
    stale.call(tenant="acme")
    (dead,) = stale.instances("Serving")
    port = int(dead["address"].split(":")[1])

    with stale.frozen(stale.process.pid):
        stale.kill(dead["pid"])
        env = squeeze_ports(tmp_path, port, 1, locked=False)
        other = up(pool(warm={"min": 1}, maxInstances=1), function(), env=env)
        assert other.call(tenant="globex").json["env"]["PORT"] == str(port)

        before = ports_connected_to(port)
        crossing = stale.connect(
            b"POST /fn/app/ HTTP/1.1\r\nHost: x\r\nX-Hotseat-Tenant: acme\r\n"
            b"Content-Length: 6\r\n\r\nsecret"
        )
        until(lambda: ports_connected_to(port) - before)

    with crossing:
        answer = json.load(read(crossing))
    assert (answer["tenant"], answer["size"]) == ("acme", 6)
    assert other.call(tenant="globex").json["served"] == 2


def test_without_a_gate_a_port_is_not_given_out_while_a_router_may_hold_it(up, tmp_path):
    def servers(warm):
        command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "$(PORT)"]
        return pool(runtime="http", command=command, warm={"min": warm})

    env = squeeze_ports(tmp_path, free_ports(3), 3)
    server = up(servers(1), function(code=None), env=env)
    first = server.call(tenant="acme")
    (dead,) = server.instances("Serving")
    (router,) = server.routers()

    def addresses():
        return [i["address"] for i in server.items("instances")]

    with server.frozen(router.pid):
        server.kill(dead["pid"])
        until(lambda: dead["address"] not in addresses())
        server.apply(servers(3), wait=False)
        until(lambda: "StartFailed" in server.reasons() or len(addresses()) == 3)
        assert dead["address"] not in addresses()
        waiting = server.begin(tenant="acme")

    with waiting:
        response = read(waiting)
    assert response.status == 200
    assert response.headers["X-Hotseat-Instance"] != first.instance
    assert server.items("seats")[0]["instances"] == [response.headers["X-Hotseat-Instance"]]
