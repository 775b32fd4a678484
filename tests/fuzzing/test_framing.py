"""The proxy against h11, on messages that are well formed, or nearly."""

from hypothesis import given, settings, strategies as st

from fuzzing import requests, responses

_PIECES = st.lists(
    st.binary(min_size=1, max_size=20) | st.sampled_from([b"GET / HTTP/1.1\r\n\r\n", b"0\r\n\r\n"]),
    max_size=3,
)
_HEADERS = st.lists(
    st.sampled_from(
        [
            b"A:",
            b"A: \xff b\t",
            b"Content_Length: 3",
            b"X-Own-A: 1",
            b"Connection: keep-alive",
            b"Connection: a, Content-Length, Transfer-Encoding",
            b"Proxy-Connection: close",
            b"Connection: upgrade\r\nUpgrade: h2c",
        ]
    ),
    max_size=3,
)
_DAMAGE = st.lists(
    st.tuples(st.integers(0, 500), st.integers(0, 2), st.sampled_from([b"", *requests.WORDS])),
    max_size=2,
)
_CUTS = st.integers(0, 255)


@st.composite
def _messages(draw, first_line):
    lines, pieces = [b"Host: x", *draw(_HEADERS)], draw(_PIECES)
    if draw(st.booleans()):
        size = draw(st.sampled_from([b"%x", b"%X", b"00%x", b"%x;a=b", b'%x;a="b;c"']))
        body = b"".join(size % len(piece) + b"\r\n%b\r\n" % piece for piece in pieces)
        body += draw(st.sampled_from([b"0\r\n\r\n", b"00\r\nT: 1\r\nContent-Length: 1\r\n\r\n"]))
        lines.append(b"Transfer-Encoding:" + draw(st.sampled_from([b"chunked", b" \tChunked"])))
    else:
        body = b"".join(pieces)
        length = draw(st.sampled_from([b"Content-Length: %d", b"content-length:0%d "]))
        lines.append(length % len(body))
    return b"\r\n".join([draw(first_line), *draw(st.permutations(lines)), b"", body])


def _damaged(data, damage):
    for at, length, replacement in damage:
        at %= len(data)
        data = data[:at] + replacement + data[at + length :]
    return data


_REQUESTS = _messages(
    st.sampled_from([b"GET / HTTP/1.1", b"\r\nPOST /a?b HTTP/1.1", b"HEAD http://h HTTP/1.1"])
)
_HANDSHAKE = b"GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


@settings(max_examples=300, derandomize=True)
@given(st.lists(_REQUESTS, min_size=1, max_size=3), st.booleans(), _DAMAGE, _CUTS)
def test_the_upstream_gets_the_requests_that_h11_finds_wherever_they_are_cut(
    sent, upgrade, damage, cuts
):
    if upgrade:
        sent = [*sent, _HANDSHAKE + sent[0]]
    passed = requests.compare(_damaged(b"".join(sent), damage), cuts)
    assert damage or passed == len(sent)


@settings(max_examples=200, derandomize=True)
@given(
    st.sampled_from([b"", b"HTTP/1.1 103 Hints\r\n\r\n"]),
    _messages(st.sampled_from([b"HTTP/1.1 200 OK", b"HTTP/1.1 204 ", b"HTTP/1.1 304"])),
    st.integers(0, 4),
    _DAMAGE,
    _CUTS,
)
def test_the_caller_gets_the_response_that_h11_finds_wherever_it_is_cut(
    interim, response, asked, damage, cuts
):
    assert responses.run(bytes((cuts, asked)) + _damaged(interim + response, damage)) or damage
