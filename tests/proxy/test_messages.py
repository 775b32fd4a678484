import socket
import threading

import pytest
from proxy.rig import CHUNKED_OK, CHUNKED_POST, GET, OK, SWITCH, SWITCHING, post, request, sized

from harness import until


def test_both_connections_are_kept_for_the_next_request(rig):
    caller, upstream = rig.warm()
    for head in (post(2) + b"hi", GET, post(0), request(b"Proxy-Connection: close\r\n"), GET):
        caller.send(head)
        upstream.message()
        upstream.send(OK)
        assert caller.message().body == b"ok"


def test_an_upstream_connection_serves_another_caller_after_the_first_has_closed(rig):
    caller, upstream = rig.warm(request(b"Connection: close\r\n"))
    assert caller.read() == b""
    rig.call(request(target=b"/second"))
    assert upstream.head().line == b"GET /second HTTP/1.1"


def test_headers_keep_their_spelling_order_and_repeats_both_ways(rig):
    lines = b"b: 1\r\nA: 2\r\nb: 3\r\nEmpty:\r\nHostile: \xff\xfe\r\nTea: host: 1\r\n"
    caller = rig.call(request(lines, b"PATCH", b"/a%2Fb/../c?d=%20&e"))
    upstream = rig.accept()
    passed = request(lines, b"PATCH", b"/a%2Fb/../c?d=%20&e")
    assert upstream.read(len(passed)) == passed

    answer = b"HTTP/1.1 299 Rather Odd\r\n%bContent-Length: 0\r\n\r\n" % lines
    upstream.send(answer)
    assert caller.read(len(answer)) == answer


def test_hop_by_hop_and_withheld_headers_are_dropped_both_ways(rig):
    lines = (
        b"Connection: Mine, content-length\r\nmine: 1\r\nconnection: other\r\nOther: 1\r\n"
        b"Keep-Alive: timeout=5\r\nTE: trailers\r\nUpgrade: x\r\nProxy-Authorization: y\r\n"
        b"X-Own-A: 1\r\nx_OWN_b:\r\nX-Owner: kept\r\nContent-Length: 2\r\n"
    )
    kept = [(b"X-Owner", b"kept"), (b"Content-Length", b"2")]
    caller, upstream = rig.call(request(lines, b"POST") + b"hi"), rig.accept()
    assert upstream.message().headers == [(b"Host", b"x"), *kept]
    upstream.send(b"HTTP/1.1 200 OK\r\n%b\r\nok" % lines)
    assert caller.message().headers == kept


@pytest.mark.parametrize(
    ("target", "path"), [(b"http://y:81/a?b", b"/a?b"), (b"HTTP://y:81?b", b"/?b")]
)
def test_an_absolute_target_overrides_the_host_header(rig, target, path):
    rig.call(request(target=target))
    seen = rig.accept().head()
    assert (seen.line, seen["host"]) == (b"GET %b HTTP/1.1" % path, b"y:81")


def test_http_1_0_is_closed_after_one_answer_unless_it_asks_otherwise(rig):
    caller, upstream = rig.begin(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    upstream.send(OK)
    assert caller.message()["connection"] == b"keep-alive"
    caller.send(b"GET / HTTP/1.0\r\n\r\n")
    assert upstream.head().line == b"GET / HTTP/1.1"
    upstream.send(OK)
    assert caller.message()["connection"] == b"close"
    assert caller.read() == b""


def test_http_1_0_gets_no_chunks_and_no_interim_responses(rig):
    caller, upstream = rig.begin(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
    upstream.send(b"HTTP/1.1 103 Hints\r\n\r\n%b1\r\na\r\n1\r\nb\r\n0\r\nT: 1\r\n\r\n" % CHUNKED_OK)
    assert caller.read() == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nab"


def test_pipelined_requests_are_answered_in_order(rig):
    caller = rig.call(post(3) + b"one\r\n" + request(target=b"/here") + request(target=b"/three"))
    upstream = rig.accept()
    assert upstream.message().body == b"one"
    upstream.send(sized(1) + b"1")
    assert upstream.head().line == b"GET /three HTTP/1.1"
    upstream.send(sized(1) + b"3")
    assert [caller.message().body for _ in range(3)] == [b"1", b"/here", b"3"]


@pytest.mark.parametrize("path", [b"/here", b"/there"])
def test_thousands_of_pipelined_requests_are_all_answered(rig, path):
    targets = [b"%b%d" % (path, n) for n in range(3000)]
    caller = rig.call()
    sending = threading.Thread(
        target=caller.send, args=[b"".join(request(target=target) for target in targets)]
    )
    sending.start()
    upstream = rig.accept() if path == b"/there" else None
    for target in targets:
        if upstream:
            asked = upstream.head().line.split()[1]
            upstream.send(sized(len(asked)) + asked)
        assert caller.message().body == target
    sending.join()


def test_nothing_after_a_request_that_closes_is_run(rig):
    caller = rig.call(request(b"Connection: close\r\n", target=b"/here") + GET)
    caller.message()
    assert (caller.read(), rig.relay.handled) == (b"", 1)


def _splits(data):
    yield [data[at : at + 1] for at in range(len(data))]
    for at in range(1, len(data)):
        yield [data[:at], data[at:]]


def test_requests_may_arrive_split_anywhere(rig):
    caller, upstream = rig.warm()
    stream = CHUNKED_POST + b"2;x\r\nab\r\n0\r\nT: 1\r\n\r\n" + post(2) + b"cd"
    for pieces in _splits(stream):
        rig.trickle(caller, pieces)
        for expected in [(b"ab", b"T: 1\r\n"), (b"cd", b"")]:
            seen = upstream.message()
            assert (seen.body, seen.trailers) == expected
            upstream.send(OK)
            assert caller.message().body == b"ok"


@pytest.mark.parametrize("answer", [OK, CHUNKED_OK + b"1\r\no\r\n1\r\nk\r\n0\r\nT: 1\r\n\r\n"])
def test_responses_may_arrive_split_anywhere(rig, answer):
    caller, upstream = rig.warm()
    for pieces in _splits(b"HTTP/1.1 100 Continue\r\n\r\n" + answer):
        caller.send(GET)
        upstream.head()
        rig.trickle(upstream, pieces)
        assert (caller.head().status, caller.message().body) == (100, b"ok")


def test_chunks_are_written_afresh_and_only_harmless_trailers_pass(rig):
    sent = b"00A;a=b\r\n0123456789\r\n0\r\nSum: 1\r\nX_Own_A: 1\r\nContent-Length: 9\r\n\r\n"
    passed = b"a\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n"
    caller, upstream = rig.begin(CHUNKED_POST + sent)
    assert upstream.read(len(passed)) == passed
    upstream.send(CHUNKED_OK + sent)
    assert caller.read(len(CHUNKED_OK + passed)) == CHUNKED_OK + passed


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        (b"HEAD", sized(50)),
        (b"HEAD", CHUNKED_OK),
        (b"HEAD", b"HTTP/1.1 200 OK\r\n\r\n"),
        (b"GET", b"HTTP/1.1 204 No Content\r\n\r\n"),
        (b"GET", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 50\r\n\r\n"),
    ],
)
def test_a_response_without_a_body_ends_with_its_head(rig, method, answer):
    caller, upstream = rig.begin(request(method=method) + GET)
    upstream.send(answer)
    assert caller.head()["content-length"] == (b"50" if b"50" in answer else None)
    upstream.head()
    upstream.send(OK)
    assert caller.read(len(OK)) == OK


def test_the_proxys_own_answer_to_head_has_no_body(rig):
    caller = rig.call(request(method=b"HEAD", target=b"/here") + request(target=b"/here"))
    assert caller.head()["content-length"] == b"5"
    assert caller.message().line == b"HTTP/1.1 200 OK"


@pytest.mark.parametrize(
    "answer",
    [
        OK + OK,
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\n",
    ],
)
def test_an_upstream_connection_that_is_in_doubt_is_not_used_again(rig, answer):
    caller, upstream = rig.begin(GET + GET)
    upstream.send(answer)
    first = caller.head()
    assert (first.line[:8], first["connection"]) == (b"HTTP/1.1", None)
    assert upstream.rest() == b""
    assert rig.accept().head().line == b"GET / HTTP/1.1"


def test_an_idle_upstream_that_speaks_is_closed(rig):
    _, upstream = rig.warm()
    upstream.send(b"HTTP/1.1 408 Request Timeout\r\n\r\n")
    assert upstream.rest() == b""


def test_the_upstream_decides_whether_an_expected_body_is_sent(rig):
    caller, upstream = rig.call(post(2, b"Expect: 100-continue\r\n")), rig.accept()
    assert upstream.head()["expect"] == b"100-continue"
    upstream.send(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n")
    assert (caller.head()["link"], caller.head().status) == (b"</a>", 100)
    caller.send(b"hi")
    assert upstream.read(2) == b"hi"
    upstream.send(OK)
    assert caller.message()["connection"] is None


def test_after_an_early_response_the_rest_of_the_body_is_not_taken_for_a_request(rig):
    caller, upstream = rig.begin(post(len(GET), b"Expect: 100-continue\r\n"))
    upstream.send(b"HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n")
    assert caller.message()["connection"] == b"close"
    caller.send(GET)
    assert (caller.read(), upstream.rest(), rig.relay.handled) == (b"", b"", 1)


def test_an_early_response_reaches_a_caller_who_reads_only_after_sending(rig):
    size = 20_000_000
    caller, upstream = rig.begin(post(size))
    upstream.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
    caller.send(bytes(size))
    assert caller.message().status == 413


def test_an_early_response_is_not_lost_when_the_upstream_closes_under_the_upload(rig):
    caller, upstream = rig.begin(post(100))

    def answer_just_before_the_next_write():
        upstream.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        upstream.reset()
        next(iter(rig.proxy.callers)).receive(b"more")

    rig.inside(answer_just_before_the_next_write)
    assert caller.message().status == 413


def test_a_response_may_stream_while_its_request_still_does(rig):
    caller, upstream = rig.begin(CHUNKED_POST)
    upstream.send(CHUNKED_OK)
    caller.head()
    for word in (b"a", b"b"):
        caller.send(b"1\r\n%b\r\n" % word)
        upstream.send(b"1\r\n%b\r\n" % upstream.chunk().upper())
        assert caller.chunk() == word.upper()


def test_a_response_ended_by_closing_is_chunked_so_that_the_caller_can_stay(rig):
    caller, upstream = rig.begin()
    upstream.send(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
    caller.head()
    for event in (b"data: 1\n\n", b"data: 2\n\n"):
        upstream.send(event)
        assert caller.chunk() == event
    upstream.close()
    assert caller.read(5) == b"0\r\n\r\n"
    caller.send(request(target=b"/here"))
    assert caller.message().status == 200


@pytest.mark.parametrize("head", [GET, b"GET / HTTP/1.0\r\n\r\n"])
@pytest.mark.parametrize(
    ("begun", "ending"),
    [
        (sized(9) + b"part", "close"),
        (sized(9_000_000) + b"part", "close"),
        (CHUNKED_OK + b"4\r\npart\r\n", "close"),
        (CHUNKED_OK + b"4\r\npart\r\n", "garble"),
        (b"HTTP/1.1 200 OK\r\n\r\npart", "reset"),
    ],
)
def test_a_truncated_response_cannot_be_taken_for_a_whole_one(rig, head, begun, ending):
    caller, upstream = rig.begin(head)
    upstream.send(begun)
    caller.head()
    upstream.send(b"zz\r\n") if ending == "garble" else getattr(upstream, ending)()
    with pytest.raises(ConnectionResetError):
        caller.read()


def test_a_caller_who_half_closes_during_a_response_does_not_get_a_clean_end(rig):
    caller, upstream = rig.begin(b"GET / HTTP/1.0\r\n\r\n")
    upstream.send(CHUNKED_OK)
    caller.head()
    caller.sock.shutdown(socket.SHUT_WR)
    with pytest.raises(ConnectionResetError):
        caller.read()


def test_a_websocket_carries_any_bytes_including_those_sent_with_its_handshake(rig):
    caller = rig.call(request(b"Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n") + b"1")
    upstream = rig.accept()
    seen = upstream.head()
    assert (seen["connection"], seen["upgrade"]) == (b"Upgrade", b"websocket")
    upstream.send(SWITCHING + b"2")
    assert (caller.head()["upgrade"], caller.read(1), upstream.read(1)) == (
        b"websocket",
        b"2",
        b"1",
    )
    caller.send(GET)
    assert upstream.read(len(GET)) == GET


@pytest.mark.parametrize("closer", [0, 1], ids=["caller", "upstream"])
def test_a_websockets_last_bytes_arrive_before_its_end(rig, closer):
    ends = rig.tunnel()
    sent = ends[closer].flood(bytes(65536), rig.paused)
    ends[closer].close()
    assert len(ends[1 - closer].read()) == sent
    until(lambda: not rig.relay.open)


def test_bytes_behind_a_declined_handshake_are_checked_like_any_request(rig):
    caller, upstream = rig.begin(request(SWITCH) + request(b"X-Own-A: forged\r\n"))
    upstream.send(OK)
    assert caller.message().status == 200
    assert upstream.head().headers == [(b"Host", b"x")]


def test_an_h2c_offer_is_ignored_and_its_body_kept(rig):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"
    caller, upstream = rig.call(post(2, offer) + b"hi" + GET), rig.accept()
    seen = upstream.message()
    assert (seen.headers, seen.body) == ([(b"Host", b"x"), (b"Content-Length", b"2")], b"hi")
    upstream.send(OK)
    assert caller.message().status == 200
    assert upstream.head().line == b"GET / HTTP/1.1"
