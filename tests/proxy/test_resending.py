"""The router's own dispatcher decides here, with the test as its controller and its instance."""

import select
import socket
from datetime import UTC, datetime

import pytest
from proxy.rig import OK, post

from harness import until
from hotseat.model.functions import Queue, Tenants
from hotseat.model.instances import Start
from hotseat.model.keys import Key, SeatKey
from hotseat.model.values import Duration
from hotseat.proxy.exchange import MAX_HELD_BYTES
from hotseat.router.dispatch import WITHHELD_FROM_REQUESTS, WITHHELD_FROM_RESPONSES, Dispatcher
from hotseat.wire.control import REFUSED_HEADER
from hotseat.wire.messages import Endpoint, Policy, SeatView, Update

APP = Key("default", "app")
REFUSAL = b"HTTP/1.1 421 No\r\n%b: claim\r\nContent-Length: 0\r\n\r\n" % REFUSED_HEADER


def ask(method=b"GET", body=b""):
    return post(len(body), b"X-Hotseat-Function: app\r\n", method) + body


def point(rig, name, port=None, *, secret="secret", timeout=60):
    policy = Policy(
        key=APP,
        created_at=datetime.now(UTC),
        routes=(),
        direct=True,
        tenants=Tenants(),
        timeout=Duration(timeout),
        queue=Queue(),
    )
    port = port or rig.backend.getsockname()[1]
    endpoint = Endpoint(name=name, host="127.0.0.1", port=port, secret=secret, start=Start.CLAIMED)
    view = SeatView(key=SeatKey(APP, "default"), endpoints=(endpoint,))
    update = Update(version=1, functions=(policy,), seats=(view,))
    rig.inside(lambda: rig.proxy.handler.apply(update))


@pytest.fixture
def rig(make_rig):
    rig = make_rig(Dispatcher(), withheld=(WITHHELD_FROM_REQUESTS, WITHHELD_FROM_RESPONSES))
    point(rig, "first")
    return rig


def assert_not_sent_again(rig, caller, error=b"instance-failed"):
    assert caller.message()["x-hotseat-error"] == error
    assert not select.select([rig.backend], [], [], 0)[0]


def assert_sent_again(rig, caller, body):
    upstream = rig.accept()
    assert upstream.message().body == body
    upstream.send(OK)
    assert caller.message().body == b"ok"


@pytest.mark.parametrize("ending", ["close", "reset"])
@pytest.mark.parametrize("method", [b"GET", b"PUT", b"DELETE", b"OPTIONS"])
def test_an_idempotent_request_that_met_a_stale_connection_is_sent_again(rig, method, ending):
    caller, upstream = rig.warm(ask())
    caller.send(ask(method, b"body"))
    upstream.message()
    getattr(upstream, ending)()
    assert_sent_again(rig, caller, b"body")


@pytest.mark.parametrize(
    ("sent", "came_back"),
    [
        (ask(b"POST"), b""),
        (ask(b"PATCH"), b""),
        (ask(), b"H"),
        (ask(), b"HTTP/1.1 100 Continue\r\n\r\n"),
        (ask(b"PUT", bytes(MAX_HELD_BYTES + 1)), b""),
    ],
    ids=["POST", "PATCH", "one byte back", "1xx back", "body too long"],
)
def test_a_request_that_may_have_run_is_not_sent_again(rig, sent, came_back):
    caller, upstream = rig.warm(ask())
    caller.send(sent)
    upstream.message()
    upstream.send(came_back)
    upstream.close()
    if b"100" in came_back:
        caller.head()
    assert_not_sent_again(rig, caller)


def test_a_request_on_a_new_connection_is_not_sent_again(rig):
    caller, upstream = rig.begin(ask())
    upstream.close()
    assert_not_sent_again(rig, caller)


def test_a_request_that_kills_connections_is_sent_again_only_once(rig):
    pairs = [rig.begin(ask()) for _ in range(2)]
    for caller, upstream in pairs:
        upstream.send(OK)
        caller.message()
    caller.send(ask())
    upstream.head()
    upstream.close()
    second = rig.accept()
    second.head()
    second.close()
    assert_not_sent_again(rig, caller)


def test_a_request_that_timed_out_is_not_sent_again(rig):
    caller, _ = rig.warm(ask())
    point(rig, "first", timeout=0.05)
    caller.send(ask())
    assert_not_sent_again(rig, caller, b"timeout")


def test_any_request_that_the_gate_refused_is_sent_again(rig):
    caller, upstream = rig.begin(ask(b"POST", bytes(MAX_HELD_BYTES)))
    upstream.send(REFUSAL)
    assert_sent_again(rig, caller, bytes(MAX_HELD_BYTES))


def test_a_refused_request_whose_body_is_gone_fails(rig):
    caller, upstream = rig.call(ask(b"POST", bytes(MAX_HELD_BYTES + 1))), rig.accept()
    upstream.message()
    upstream.send(REFUSAL)
    assert_not_sent_again(rig, caller)


def test_a_server_without_a_gate_cannot_have_a_request_sent_again(rig):
    point(rig, "ungated", secret=None)
    caller, upstream = rig.begin(ask(b"POST"))
    upstream.send(REFUSAL)
    answer = caller.message()
    assert (answer.status, answer[REFUSED_HEADER.decode()]) == (421, None)


def test_any_request_that_found_nobody_listening_goes_to_the_replacement(rig):
    body = bytes(MAX_HELD_BYTES + 1000)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point(rig, "dead", deaf.getsockname()[1])
        caller = rig.call(ask(b"POST", body))
        report = rig.proxy.handler.report
        until(lambda: any(load.unreachable for load in rig.inside(report).loads))
        point(rig, "replacement")
    assert_sent_again(rig, caller, body)
