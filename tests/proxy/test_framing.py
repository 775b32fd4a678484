import select

import h11
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st
from proxy.rig import CHUNKED_OK, CHUNKED_POST, GET, OK, SWITCH, SWITCHING, request

from hotseat.proxy.heads import MAX_HEAD_BYTES, Names, UsualResponses, parse_response

AMBIGUOUS_HEADERS = [
    b"Content-Length: 1\r\nTransfer-Encoding: chunked",
    b"Transfer-Encoding: chunked\r\nContent-Length: 1",
    b"Transfer-Encoding:\r\nContent-Length: 1",
    b"Content-Length: 1\r\nContent-Length: 2",
    b"Content-Length: 1\r\ncontent-length: 1",
    b"Content-Length: 1, 1",
    b"Content-Length: +1",
    b"Content-Length: -1",
    b"Content-Length: 0x1",
    b"Content-Length: 1_0",
    b"Content-Length:",
    b"Content-Length: 9223372036854775808",
    b"Content-Length: " + b"0" * 5000,
    b"Content-Length : 1",
    b"Transfer-Encoding: gzip, chunked",
    b"Transfer-Encoding: chunked, identity",
    b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
    b"Transfer-Encoding: xchunked",
    b"Transfer-Encoding: \x0bchunked",
    b"Transfer-Encoding: chunked\x0c",
    b"Transfer-Encoding\t: chunked",
    b"Transfer-Encoding:\r\n chunked",
    b" Transfer-Encoding: chunked",
    b"A: b\r\n\tContent-Length: 1",
    b"A: b\nContent-Length: 1",
    b"A:\nX-Own-A: 1",
    b"A: b\rContent-Length: 1",
    b"A: b\x00",
    b": b",
    b"no colon",
]
BAD_CHUNKS = [
    b"g\r\n",
    b"0x1\r\na\r\n",
    b"-1\r\n",
    b" 1\r\na\r\n",
    b"1\na\r\n",
    b"1;a\nb\r\nc\r\n",
    b"1;a\rb\r\nc\r\n",
    b"1\r\nab\r\n",
    b"1\r\na\n",
    b"10000000000000001\r\na\r\n",
    b"1;" + b"a" * 2000,
    b"0\r\nno colon\r\n\r\n",
    b"0\r\nA: b\n\r\n",
    b"0\r\n\n",
]
BAD_REQUESTS = [
    *(request(lines + b"\r\n", b"POST") for lines in AMBIGUOUS_HEADERS),
    *(CHUNKED_POST + chunks for chunks in BAD_CHUNKS),
    b"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    b"GET / HTTP/1.1\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: a\r\nHost: a\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost:\r\nHost: a\r\n\r\n",
    b'GET / HTTP/1.1\r\nHost: a";for=b\r\n\r\n',
    b"GET / HTTP/1.1\nHost: x\n\n",
    b"GET / HTTP/1.1\r\nHost: x\n\r\n",
    b"GET  / HTTP/1.1\r\nHost: x\r\n\r\n",
    b"GET / HTTP/2.0\r\nHost: x\r\n\r\n",
    b"GET /\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"\x16\x03\x01\x02\x00",
    request(method=b"CONNECT", target=b"x:443"),
    request(target=b"*"),
    request(target=b"/a\nX-Own-A:1"),
    request(target=b"http://x/a\nX-Own-A:1"),
    *(request(target=b"/a%cA:1" % control) for control in b"\0\t\v\f\r\x7f"),
    request(target=b"http://a@b/"),
    request(SWITCH + b"Content-Length: 1\r\n"),
]


def _short(value):
    return repr(value[-60:])


@pytest.mark.parametrize("data", BAD_REQUESTS, ids=_short)
def test_an_ambiguous_request_is_refused_before_anything_is_passed_on(rig, data):
    caller = rig.call(data)
    assert caller.message().status == 400
    assert (caller.read(), rig.relay.handled) == (b"", 0)


@pytest.mark.parametrize("chunks", [*BAD_CHUNKS, b"0\r\n" + b"A: b\r\n" * 11000], ids=_short)
def test_a_body_that_turns_bad_later_never_ends_for_the_upstream(rig, chunks):
    caller, upstream = rig.begin(CHUNKED_POST)
    caller.send(chunks + GET)
    assert caller.message().status == 400
    assert b"\r\n\r\n" not in upstream.rest()


@pytest.mark.parametrize(
    "answer",
    [
        *(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % lines for lines in AMBIGUOUS_HEADERS),
        *(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n%b\r\n\r\n" % h for h in AMBIGUOUS_HEADERS),
        CHUNKED_OK + b"g\r\n",
        SWITCHING,
        b"HTTP/1.1 099 Low\r\n\r\n",
        b"HTTP/2.0 200 OK\r\n\r\n",
        b"HTTP/1.1 200 OK\nA: b\n\n",
        b"HTTP/1.1 200 OK\r\nA: b\n\r\n",
        b"HTTP/1.1 200 O\0K\r\nContent-Length: 0\r\n\r\n",
        b"\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nA: " + b"a" * MAX_HEAD_BYTES,
    ],
    ids=_short,
)
def test_an_ambiguous_response_is_not_passed_on(rig, answer):
    caller, upstream = rig.begin()
    upstream.send(answer)
    assert caller.message().body == b"MALFORMED"


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 431), (5_000_000, 431)])
def test_a_head_may_have_64_kib(rig, extra, status):
    padding = MAX_HEAD_BYTES - len(request(b"A: \r\n", target=b"/here")) + extra
    caller = rig.call(request(b"A: %b\r\n" % (b"a" * padding), target=b"/here"))
    assert caller.message().status == status


def _h11_requests(data):
    """The whole requests that h11 finds, up to the first thing that it refuses."""
    if not (data := data.lstrip(b"\r\n")):  # h11 does not skip empty lines before a request.
        return []
    server = h11.Connection(h11.SERVER)
    server.receive_data(data)
    try:
        while (event := server.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Request):
                head, body = event, b""
            elif isinstance(event, h11.Data):
                body += event.data
            else:
                return [(head.method, head.target, body), *_h11_requests(server.trailing_data[0])]
    except h11.ProtocolError:
        pass
    return []


@st.composite
def _requests(draw):
    pieces = draw(
        st.lists(st.binary(min_size=1) | st.sampled_from([GET, b"0\r\n\r\n"]), max_size=3)
    )
    if draw(st.booleans()):
        size = draw(st.sampled_from([b"%x", b"%X", b"00%x", b"%x;a=b"]))
        body = b"".join(size % len(piece) + b"\r\n%b\r\n" % piece for piece in pieces)
        body += draw(st.sampled_from([b"0\r\n\r\n", b"0\r\nT: 1\r\n\r\n"]))
        framing = b"Transfer-Encoding:%bchunked" % draw(st.sampled_from([b"", b" ", b" \t"]))
    else:
        body = b"".join(pieces)
        framing = draw(st.sampled_from([b"Content-Length: %d", b"content-length:0%d "])) % len(body)
    return request(framing + b"\r\n", draw(st.sampled_from([b"GET", b"POST"]))) + body


_DAMAGE = st.tuples(
    st.integers(0, 400),
    st.integers(0, 2),
    st.sampled_from([b"", b"\r", b"\n", b" ", b"\t", b"\0", b"1", b";", b",", b":", b"\r\n"]),
)


def _damaged(data, damage):
    for at, length, replacement in damage:
        at %= len(data)
        data = data[:at] + replacement + data[at + length :]
    return data


def _read_or_reset(sock):
    try:
        return sock.recv(1 << 20)
    except ConnectionResetError:
        return b""


def _passed_on(rig, data):
    """The bytes that reach an upstream which answers each request as soon as h11 has all of it."""
    caller, upstream = rig.warm()
    caller.send(data)
    passed, answered = b"", 0
    while True:
        # Each visit to the proxy's thread lets it act on what it has been sent.
        for _ in range(3):
            rig.inside(lambda: None)
        if not select.select([upstream.sock], [], [], 0)[0]:
            break
        if not (piece := _read_or_reset(upstream.sock)):
            break
        passed += piece
        if len(_h11_requests(passed)) > answered:
            answered += 1
            upstream.send(OK)
    caller.reset()
    upstream.reset()
    rig.wait_until_empty()
    return passed


def test_the_upstream_gets_the_requests_that_h11_finds_or_fewer_if_they_are_damaged(rig):
    @settings(max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.lists(_requests(), min_size=1, max_size=3), st.lists(_DAMAGE, max_size=2))
    def compare(requests, damage):
        data = _damaged(b"".join(requests), damage)
        ours, theirs = _h11_requests(_passed_on(rig, data)), _h11_requests(data)
        assert ours == theirs[: len(ours)]
        assert damage or len(ours) == len(requests)

    compare()


_NAMES = Names([b"x-own-"])
_USUAL = UsualResponses(_NAMES)
_LINES = [b"Date: x", b"Cookie:", b"Connection: keep-alive", b"Keep-Alive: timeout=5"]
_ODD_LINES = [b"Connection: close", b"Connection: keep-alive, Date", b"X_own-a: 1", b"TE: a"]


@settings(max_examples=300, deadline=None)
@given(
    st.sampled_from([b"200 OK", b"404 ", b"204 None", b"304 Same", b"103 Hints"]),
    st.lists(st.sampled_from(_LINES), max_size=3),
    st.lists(st.sampled_from(_ODD_LINES + AMBIGUOUS_HEADERS), max_size=1),
    st.lists(_DAMAGE, max_size=1),
    st.randoms(use_true_random=False),
)
def test_the_short_way_to_read_a_response_agrees_with_the_long(status, lines, odd, damage, random):
    lines = [*lines, *odd, b"Content-Length: 12"]
    random.shuffle(lines)
    data = _damaged(b"HTTP/1.1 %b\r\n%b\r\n\r\n" % (status, b"\r\n".join(lines)), damage)
    if usual := _USUAL.read(data):
        head, length, rest = usual
        response = parse_response(data[: len(data) - len(rest)], _NAMES)
        assert (response.length, response.keep_alive) == (length, True)
        assert response.status not in (103, 204, 304)
        assert _but_for_length(response.head) == _but_for_length(head)


def _but_for_length(head):
    return [line for line in head.split(b"\r\n") if not line.lower().startswith(b"content-length:")]
