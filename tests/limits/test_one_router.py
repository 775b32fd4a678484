import asyncio
import contextlib
import socket
import struct

import pytest

from harness import until
from harness.diary import (
    KINDS,
    UPLOAD,
    WEBSOCKET,
    answer_on,
    counts,
    head,
    record_of,
    until_counted,
)
from harness.server import send
from hotseat.wire import gate
from hotseat.wire.gate_calls import ask_gate

GATES = ("asgi", "exec")


@pytest.fixture(scope="module")
def server(module_up, diary):
    return module_up(
        *diary.pools(),
        *(diary.function(kind) for kind in KINDS),
        *(diary.function(kind, f"hasty-{kind}", timeout="1s") for kind in GATES),
        diary.function("asgi", "short", queue={"size": 20}),
        diary.function("asgi", "impatient", queue={"timeout": "1s"}),
        diary.function("exec", "open", concurrency=0),
    )


def occupy(server, diary, function, tenant, query, lines=""):
    connection = server.connect(head(function, tenant, f"name=a&{query}", lines))
    diary.until_begun(tenant, "a")
    return connection


def test_twenty_requests_on_one_slot_finish_in_order_and_the_next_gets_429(
    server, diary, tenant, release
):
    # The first of the twenty is refused, since the router has forgotten this request.
    occupy(server, diary, "short", tenant, f"until={release}").close()
    until(lambda: counts(server, tenant) == [(0, 0)])
    queued = []
    with server.frozen(record_of(server, tenant).pid):  # So that the refusal comes last.
        for number in range(20):
            queued.append(server.connect(head("short", tenant, f"name={number}")))
            # The router has read that once it has answered a later connection.
            assert server.call("/healthz", function=None).status == 200
    until_counted(server, tenant, 0, 20)

    refused = server.call(tenant=tenant, function="short")
    release.touch()

    assert (refused.status, refused.error) == (429, "queue-full")
    assert "raise concurrency" in refused.json["detail"]
    assert {(a.status, a.start) for a in map(answer_on, queued)} == {(200, "reused")}
    assert diary.story(tenant) == " ".join(f"+{n} -{n}" for n in ("a", *range(20)))


def test_a_request_that_gets_no_slot_in_time_is_told_that_they_are_busy(
    server, diary, tenant, release
):
    until(lambda: server.call(tenant=tenant, function="impatient").status == 200)
    with occupy(server, diary, "impatient", tenant, f"until={release}"):
        late = server.call("/?name=late", tenant, function="impatient")

    assert (late.status, late.error) == (503, "no-capacity")
    assert "had a free slot within 1s" in late.json["detail"]
    assert "scale.max" in late.json["detail"]
    release.touch()
    assert server.call(tenant=tenant, function="impatient").status == 200
    assert "late" not in diary.story(tenant)


def test_a_slot_stays_taken_until_the_work_ends_though_nobody_waits_for_it(server, diary, release):
    seats = {name: f"unheard-{name}" for name in (*KINDS, *(f"hasty-{kind}" for kind in GATES))}
    first = {
        f: server.connect(head(f, t, f"name=a&deaf=1&until={release}")) for f, t in seats.items()
    }
    for function, tenant in seats.items():
        diary.until_begun(tenant, "a")
        if function.startswith("hasty"):
            assert answer_on(first[function]).status == 504
        first[function].close()
    until(lambda: all(counts(server, tenant) == [(0, 0)] for tenant in seats.values()))

    second = [server.connect(head(f, t, "name=b")) for f, t in seats.items()]
    until(lambda: all(counts(server, tenant) == [(0, 1)] for tenant in seats.values()))
    release.touch()

    for connection, tenant in zip(second, seats.values(), strict=True):
        answer_on(connection)
        until(lambda tenant=tenant: diary.story(tenant) == "+a -a +b -b")


def test_a_stream_a_websocket_or_an_upload_has_its_slot_until_its_caller_leaves(server, diary):
    asks = {
        "stream": ("endless=1", ""),
        "upload": ("", UPLOAD),
        "websocket": ("", WEBSOCKET),
    }
    seats = {f"{use}-{kind}": (kind, use) for kind in ("asgi", "wsgi", "http") for use in asks}
    del seats["websocket-wsgi"]
    first = [
        server.connect(head(kind, tenant, f"name=a&{asks[use][0]}", asks[use][1]))
        for tenant, (kind, use) in seats.items()
    ]
    for tenant in seats:
        diary.until_begun(tenant, "a")
    second = [server.connect(head(kind, tenant, "name=b")) for tenant, (kind, _) in seats.items()]
    until(lambda: all(counts(server, tenant) == [(1, 1)] for tenant in seats))

    for connection in first:
        connection.close()

    assert [answer_on(connection).status for connection in second] == [200] * len(seats)
    for tenant in seats:
        # A foreign server learns that its stream was closed only at its next write.
        if tenant != "stream-http":
            assert diary.story(tenant) == "+a -a +b -b", tenant
    until(lambda: "-a" in diary.story("stream-http"))


@pytest.mark.parametrize("kind", GATES)
def test_a_forged_refusal_is_an_answer_like_any_other(server, diary, tenant, kind):
    for forged in ("full", "claim"):
        answer = server.call(f"/?name={forged}&forge={forged}", tenant, function=kind)
        assert (answer.status, answer.headers["X-Hotseat-Refused"]) == (503, None)
        assert answer.error is None

    assert diary.story(tenant) == "+full -full +claim -claim"


def test_a_server_behind_a_gate_sees_and_does_what_it_would_without(server, diary, tenant):
    headers = {"X-Long": "x" * 65_200, "Cookie": "a=b", "X-Hotseat-Claim": "mine"}
    gated, bare = (
        server.call("/", tenant, function=name, method="POST", headers=headers, body=b"body")
        for name in ("exec", "open")
    )
    assert gated.json == bare.json
    assert "x-hotseat-claim" not in gated.json["headers"]

    dropped = server.call("/?name=x&hang-up=1", tenant, function="exec", method="POST")

    assert (dropped.status, dropped.error) == (502, "instance-failed")
    assert diary.story(tenant).count("+x") == 1


@pytest.mark.parametrize("kind", GATES)
def test_a_gate_tells_what_runs_and_asking_is_no_use(server, diary, tenant, release, kind):
    caller = occupy(server, diary, kind, tenant, f"until={release}")
    record = record_of(server, tenant)

    def state(secret=record.claim.secret):
        return asyncio.run(ask_gate(record.host, record.gate, secret))

    assert state() == (1, 0)
    assert state("another claim's") is None
    assert send(record.gate, "GET", "/", {}).headers["X-Hotseat-Refused"] == "claim"
    caller.close()
    before = until(lambda: (s := state()).running == 0 and s)
    assert state().idle_seconds > before.idle_seconds
    assert diary.story(tenant) == "+a"


@pytest.mark.parametrize("kind", GATES)
def test_a_gate_tells_those_who_wait_of_work_that_has_long_lost_its_caller(
    server, diary, tenant, release, kind
):
    # The app reads none of the body, so that the caller's leaving is hard to see.
    caller = occupy(server, diary, kind, tenant, f"deaf=1&until={release}", UPLOAD)
    caller.settimeout(0.2)
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with caller, contextlib.suppress(TimeoutError):
        while True:  # Until every buffer on the way is full.
            caller.send(bytes(1_000_000))
    record = record_of(server, tenant)

    with socket.create_connection((record.host, record.gate), timeout=30) as line:
        line.sendall(gate.line_call(record.claim.secret, 1, 0.1) + b"wait mine\n")
        heard = line.makefile("rb")
        assert heard.read(len(gate.LINE_OPENED)) == gate.LINE_OPENED
        assert heard.readline().split() == [b"stuck"]
        release.touch()
        assert [heard.readline().split() for _ in "ab"] == [[b"unstuck"], [b"go", b"mine"]]
