import contextlib
import random
import threading

import pytest
from proxy.rig import CHUNKED_OK, CHUNKED_POST, GET, OK, post, request, sized

from harness import until

# One read of 256 KiB, on top of a buffer that was just under its 64 KiB limit, and some slack.
BOUND = 512 * 1024
ENDLESS = 10**12
PIECE = random.Random(0).randbytes(65521)
CHUNK = b"%x\r\n%b\r\n" % (len(PIECE), PIECE)


def _repeated(piece, length):
    return (piece * (length // len(piece) + 1))[:length]


@pytest.mark.parametrize(("head", "piece"), [(sized(ENDLESS), PIECE), (CHUNKED_OK, CHUNK)], ids=len)
def test_a_caller_who_does_not_read_holds_back_the_upstream(rig, head, piece):
    caller, upstream = rig.begin()
    upstream.send(head)
    sent = upstream.flood(piece, rig.paused)
    assert rig.buffered_bytes() < BOUND
    caller.head()
    sent -= sent % len(piece)
    assert caller.read(sent) == _repeated(piece, sent)


@pytest.mark.parametrize(
    ("head", "piece"), [(post(ENDLESS), PIECE), (CHUNKED_POST, CHUNK)], ids=len
)
def test_an_upstream_that_does_not_read_holds_back_the_caller(rig, head, piece):
    caller, upstream = rig.begin(head)
    sent = caller.flood(piece, rig.paused)
    assert rig.buffered_bytes() < BOUND
    sent -= sent % len(piece)
    assert upstream.read(sent) == _repeated(piece, sent)


def test_an_upload_that_waits_for_an_upstream_is_held_back_and_then_sent_whole(rig):
    caller = rig.call(request(b"Content-Length: %d\r\n" % ENDLESS, b"POST", b"/wait"))
    sent = caller.flood(PIECE, rig.paused)
    assert rig.buffered_bytes() < BOUND
    rig.inside(lambda: rig.relay.forward(*rig.relay.open))
    upstream = rig.accept()
    upstream.head()
    assert upstream.read(sent) == _repeated(PIECE, sent)


@pytest.mark.parametrize("sender", [0, 1], ids=["caller", "upstream"])
def test_a_websocket_is_held_back_in_one_direction_and_flows_in_the_other(rig, sender):
    ends = rig.tunnel()
    fast, slow = ends[sender], ends[1 - sender]
    sent = fast.flood(PIECE, rig.paused)
    assert rig.buffered_bytes() < BOUND
    slow.send(b"ping")
    assert fast.read(4) == b"ping"
    assert slow.read(sent) == _repeated(PIECE, sent)


def test_pipelined_requests_wait_behind_a_caller_who_does_not_read(rig):
    target = b"/here" + b"a" * 4000
    one = request(target=target)
    caller = rig.call()
    sent = caller.flood(one * 16, rig.paused)
    assert rig.buffered_bytes() < BOUND
    assert all(caller.message().body == target for _ in range(sent // len(one)))


def test_endless_interim_responses_are_held_back(rig):
    _, upstream = rig.begin()
    upstream.flood(b"HTTP/1.1 103 Early Hints\r\nLink: %b\r\n\r\n" % (b"a" * 8000), rig.paused)
    assert rig.buffered_bytes() < BOUND


@pytest.mark.parametrize("size", [300_000, 1_048_577, 20_000_000])
def test_both_connections_carry_on_after_a_large_response(rig, size):
    body = _repeated(PIECE, size)
    caller, upstream = rig.begin(GET + GET)
    sending = threading.Thread(target=upstream.send, args=[sized(size) + body])
    sending.start()
    assert caller.message().body == body
    sending.join()
    upstream.head()
    upstream.send(OK)
    assert caller.read(len(OK)) == OK


@pytest.mark.parametrize("target", [b"/wait", b"/"])
def test_a_caller_who_leaves_while_held_back_is_noticed(rig, target):
    caller = rig.call(request(b"Content-Length: %d\r\n" % ENDLESS, b"POST", target))
    caller.flood(PIECE, rig.paused)
    caller.reset()
    until(lambda: not rig.relay.open, 10)


def test_a_caller_who_leaves_a_response_unread_frees_the_upstream(rig):
    caller, upstream = rig.begin()
    upstream.send(sized(ENDLESS))
    upstream.flood(PIECE, rig.paused)
    caller.close()
    assert upstream.rest() == b""


def test_large_responses_that_stall_and_break_do_not_mix(rig):
    pieces = [bytes([n]) + PIECE[n:] for n in range(3)]
    callers, upstreams = zip(*(rig.begin() for _ in pieces), strict=True)
    sent = []
    for count, (upstream, piece) in enumerate(zip(upstreams, pieces, strict=True), 1):
        upstream.send(sized(ENDLESS))
        sent.append(upstream.flood(piece, lambda count=count: rig.paused() == count))
    for caller in callers:
        caller.head()
    callers[0].read(sent[0] // 2)
    callers[0].reset()
    received = [b"", b"", b""]
    for _ in range(10):
        for n in (1, 2):
            received[n] += callers[n].read(sent[n] // 10)
    for n in (1, 2):
        assert received[n] == _repeated(pieces[n], sent[n] // 10 * 10)


def test_bytes_beyond_a_large_responses_length_are_not_passed_on(rig):
    size = 3_000_000
    caller, upstream = rig.begin(GET + request(target=b"/here"))

    def send_too_much():
        with contextlib.suppress(ConnectionError):
            upstream.send(sized(size) + bytes(size) + OK)

    (sending := threading.Thread(target=send_too_much)).start()
    assert [caller.message().body for _ in range(2)] == [bytes(size), b"/here"]
    sending.join()
