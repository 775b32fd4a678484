import select
import socket
import time
from collections import Counter

import pytest
from proxy.rig import CHUNKED_OK, GET, OK, post, request, sized

from harness import until

SHORT = 0.1
HERE = request(target=b"/here")


def test_a_head_that_keeps_trickling_is_refused_in_the_end(make_rig):
    began = time.monotonic()
    caller = make_rig(head=SHORT).call(b"GET / HTTP/1.1\r\nA: ")
    until(lambda: caller.send(b"a") or select.select([caller.sock], [], [], 0)[0])
    assert time.monotonic() - began >= SHORT
    assert (caller.message().status, caller.read()) == (408, b"")


def test_time_spent_idle_does_not_count_against_the_next_head(make_rig):
    rig = make_rig(head=SHORT)
    caller = rig.call(HERE + b"\r\n")
    caller.message()
    rig.let_pass(3 * SHORT)
    caller.send(HERE)
    assert caller.message().status == 200


@pytest.mark.parametrize("sent", [b"", b"\r\n"])
def test_an_idle_caller_is_closed_without_a_word(make_rig, sent):
    assert make_rig(idle=3 * SHORT).call(sent).read() == b""


def test_an_idle_upstream_connection_is_closed(rig):
    rig.relay.upstream.keep_alive = SHORT
    _, upstream = rig.warm()
    assert upstream.rest() == b""


def test_a_body_that_stalls_is_the_callers_fault(make_rig):
    caller, upstream = make_rig(stall=3 * SHORT).begin(post(9) + b"part")
    assert caller.message().status == 408
    assert upstream.rest() == b"part"


def test_the_wait_for_a_response_begins_at_the_requests_last_byte(make_rig):
    rig = make_rig(timeout=3 * SHORT)
    caller, upstream = rig.begin(post(2) + b"h")
    rig.let_pass(5 * SHORT)
    began = time.monotonic()
    caller.send(b"i")
    assert caller.message().body == b"TIMEOUT"
    assert time.monotonic() - began >= 3 * SHORT
    assert upstream.rest() == b"hi"


def test_an_upstream_that_stops_reading_an_upload_times_out(make_rig):
    caller = make_rig(timeout=SHORT).call(post(50_000_000) + bytes(50_000_000))
    assert caller.message().body == b"TIMEOUT"


def test_a_reader_that_stalls_is_cut_off(make_rig):
    rig = make_rig(stall=3 * SHORT)
    caller, upstream = rig.begin()
    upstream.send(sized(10**12))
    with pytest.raises(ConnectionError):
        upstream.flood(bytes(65536), lambda: False)
    until(lambda: not rig.proxy.callers)
    with pytest.raises(ConnectionResetError):
        caller.read()


def test_no_timeout_cuts_a_quiet_stream_or_websocket(make_rig):
    limit = 3 * SHORT
    rig = make_rig(timeout=limit, head=limit, idle=limit, stall=limit, linger=limit)
    listener, source = rig.begin()
    source.send(CHUNKED_OK)
    listener.head()
    caller, upstream = rig.tunnel()
    rig.let_pass(2 * limit)
    source.send(b"1\r\na\r\n")
    caller.send(b"b")
    assert (listener.chunk(), upstream.read(1)) == (b"a", b"b")


def test_a_refused_caller_cannot_keep_its_connection_by_sending(make_rig):
    caller = make_rig(linger=SHORT).call(b"nonsense")
    with pytest.raises(ConnectionError):
        until(lambda: caller.send(b"more"))


def test_draining_finishes_open_requests_closes_idle_callers_and_takes_no_new_ones(rig):
    busy, upstream = rig.begin()
    idle = rig.call(HERE)
    idle.message()
    drained = rig.run(rig.proxy.drain(60))
    assert idle.read() == b""
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(rig.address)
    assert not drained.done()
    upstream.send(OK)
    assert busy.message()["connection"] == b"close"
    drained.result(20)


def test_a_request_that_crosses_the_start_of_draining_is_answered(rig):
    caller = rig.call(HERE + HERE[:9])
    caller.message()
    rig.run(rig.proxy.drain(60))
    until(lambda: rig.proxy.draining)
    caller.send(HERE[9:])
    assert caller.message().status == 200


@pytest.mark.parametrize("head", [GET, b"GET / HTTP/1.0\r\n\r\n"])
def test_draining_cuts_off_what_is_still_open_at_its_timeout(rig, head):
    caller, upstream = rig.begin(head)
    upstream.send(CHUNKED_OK)
    caller.head()
    rig.run(rig.proxy.drain(SHORT)).result(20)
    with pytest.raises(ConnectionResetError):
        caller.read()


def test_a_tunnel_is_checked_at_every_tenth_tick(rig):
    def counting(connections):
        for connection in connections:
            connection.tick = lambda now, connection=connection: ticks.update([connection])
        return connections

    ticks = Counter()
    rig.tunnel()
    ends = rig.inside(lambda: counting(set(rig.proxy.connections)))
    rig.call()
    until(lambda: len(rig.proxy.callers) == 2)
    (plain,) = rig.inside(lambda: counting(rig.proxy.connections - ends))
    until(lambda: ticks[plain] >= 10)
    rig.inside(ticks.clear)

    until(lambda: ticks[plain] >= 30)

    seen = rig.inside(ticks.copy)
    assert len(ends) == 2
    assert all(abs(seen[end] - seen[plain] / 10) < 1 for end in ends)
