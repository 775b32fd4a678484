"""However a request ends, its seat's counts return to 0 and its instance is reaped.

Each case has a tenant of its own, and a test runs its cases side by side.
"""

import contextlib
import re
import socket
import struct
from pathlib import Path

import pytest

from harness import alive, function, pool, until
from harness.diary import UPLOAD, WEBSOCKET, answer_on, head


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    return tmp_path_factory.mktemp("held")


@pytest.fixture(scope="module")
def server(module_up, held):
    # No timeout may clear up what the router itself should have.
    patient = {"timeout": "1h", "queue": {"timeout": "1h"}}
    return module_up(
        pool(warm={"min": 6}),
        function(idleTimeout="500ms", env={"HOLD_START": str(held)}, **patient),
        function("limited", concurrency=1, scale={"max": 1}, idleTimeout="500ms", **patient),
        env={"PYTHONPATH": str(Path(__file__).parent / "faults")},
    )


def begin(server, tenant, query="", lines="", function="app"):
    return server.connect(head(function, tenant, query, lines))


def counts(server):
    seats = server.items("seats")
    return {s["tenant"]: (s["queued"], s["inFlight"]) for s in seats if s["queued"] + s["inFlight"]}


def assert_all_is_let_go(server):
    pids = [i["pid"] for i in server.items("instances") if i["tenant"]]
    until(lambda: not counts(server))
    until(lambda: not server.items("seats"))
    until(lambda: not any(i["tenant"] or i["inFlight"] for i in server.items("instances")))
    until(lambda: not any(map(alive, pids)))


@pytest.mark.parametrize("reset", [False, True], ids=["closing", "resetting"])
def test_a_caller_who_leaves_at_any_step_leaves_nothing_behind(server, held, release, reset):
    queued = {"queued": ("", ""), "queued-upload": ("", UPLOAD)}
    running = {
        "connecting": ("hang=connect", ""),
        "uploading": ("", UPLOAD),
        "waiting": (f"until={release}", ""),
        "streaming": (f"stream=1&until={release}", ""),
        "websocket": ("", WEBSOCKET),
    }
    for tenant in queued:
        (held / tenant).touch()
    callers = {tenant: begin(server, tenant, *ask) for tenant, ask in (queued | running).items()}
    for tenant in ("queued-upload", "uploading"):
        callers[tenant].sendall(bytes(70_000))  # More than the router reads ahead.
    assert callers["streaming"].recv(12) == b"HTTP/1.1 200"
    assert callers["websocket"].recv(12) == b"HTTP/1.1 101"
    expected = dict.fromkeys(queued, (1, 0)) | dict.fromkeys(running, (0, 1))
    until(lambda: counts(server) == expected)

    for caller in callers.values():
        if reset:
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        caller.close()

    until(lambda: not counts(server))
    release.touch()
    for tenant in queued:
        (held / tenant).unlink()
    assert_all_is_let_go(server)


def test_an_exception_at_any_step_ends_only_its_own_request(server, release):
    steps = {
        "raise=Seat.take": "",
        "raise=Seat._hold": "",
        "raise-after=Seat._hold": "",
        "raise=Exchange._connect": "",
        "raise=Exchange._send": "",
        "raise-after=Exchange._send": "",
        "raise=Exchange.feed": UPLOAD,
        f"raise=Exchange.tick&until={release}": "",
        "raise=UpstreamConnection._read_head": "",
        "raise=Exchange.respond": "",
        "raise-after=Exchange.respond": "",
        "raise=Exchange.switch_protocols": WEBSOCKET,
        "raise=UpstreamConnection._complete": "",
        "raise=Exchange.finish": "",
        "raise=Seat.failed&exit=1": "",
        "raise-after=Seat.ended": "",
    }
    routers = server.routers()
    callers = [begin(server, f"t{n}", *step) for n, step in enumerate(steps.items())]

    for step, caller in zip(steps, callers, strict=True):
        received = b""
        with contextlib.suppress(ConnectionResetError):
            while data := caller.recv(65536):
                received += data
        too_late = re.search("after=Exchange.respond|_complete|finish|ended", step)
        if too_late:
            assert b"HTTP/1.1 500" not in received, step
        else:
            assert b"X-Hotseat-Error: internal" in received, step

    # The callers are still connected, so their leaving is not what clears up.
    release.touch()
    assert_all_is_let_go(server)
    assert (server.call().status, server.routers()) == (200, routers)
    for step, caller in zip(steps, callers, strict=True):
        caller.close()
        when, name = step.split("&")[0].split("=")
        assert f"injected {'after' if 'after' in when else 'before'} {name}\n" in server.output
    server.write("up.log", "")  # The harness fails on a traceback, and these were asked for.


def test_whatever_becomes_of_a_request_that_has_its_turn_the_slot_goes_to_the_next(server, release):
    def ask(query, lines=""):
        return begin(server, "turns", query, lines, "limited")

    holder = ask(f"until={release}")
    until(lambda: counts(server) == {"turns": (0, 1)})
    steps = [
        "Usher._forward",
        "Exchange._send",
        "UpstreamConnection._read_head",
        "Exchange.respond",
    ]
    spoiled = [ask(f"{when}={step}") for step in steps for when in ("raise", "raise-after")]
    leavers = [ask(""), ask("", UPLOAD), ask("", WEBSOCKET)]
    last = ask("")
    until(lambda: counts(server) == {"turns": (len(spoiled) + len(leavers) + 1, 1)})

    for leaver in leavers:
        leaver.close()
    release.touch()

    assert (answer_on(holder).status, answer_on(last).status) == (200, 200)
    assert_all_is_let_go(server)
    for caller in spoiled:
        caller.close()
    server.write("up.log", "")
