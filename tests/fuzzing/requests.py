"""A caller's bytes. The upstream must get the requests that h11 finds in them, or a refusal must
take the place of the rest, however they are cut."""

import re
from typing import NamedTuple
from unittest import mock

import h11

from fuzzing import wiring
from fuzzing.cutting import cut

WORDS = [*wiring.WORDS, b"GET ", b"HEAD ", b"CONNECT ", b"OPTIONS * ", b"PRI * ", b"http://h"]

# RFC 9112 allows any number of zeros first, and blanks before an extension. h11 does not.
_ALLOWED_SIZE = re.compile(r"illegal chunk header: bytearray\(b.(0{6}|[0-9A-Fa-f]+( |\\t)+;)")
_FRAMING = (b"content-length", b"transfer-encoding")
_OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
_SWITCH = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


class Reading(NamedTuple):
    head: h11.Request
    body: bytes
    trailers: list
    rest: bytes


def seeds():
    get = b"GET /a?b=c HTTP/1.1\r\nHost: x\r\nAccept: */*\r\n\r\n"
    sized = b"POST / HTTP/1.1\r\nHost: x:80\r\nContent-Length: 5\r\n\r\nhello"
    chunked = (
        b"PUT / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"5;a=b\r\nhello\r\n00A\r\n0\r\n\r\nGET /\r\n0\r\nT: 1\r\nX-Own-A: 1\r\n\r\n"
    )
    for data in (
        get,
        sized + b"\r\n" + get,
        chunked + sized,
        chunked.replace(b"T: 1", b"Transfer-Encoding: a\r\nContent-Length: b") + sized,
        b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + get,
        b"HEAD http://h/a HTTP/1.1\r\nHost: x\r\nConnection: close, a\r\nA: 1\r\n\r\n" + get,
        b"OPTIONS * HTTP/1.1\r\nHost: [::1]\r\nX-Own-A: 1\r\nTE: trailers\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: x\r\n" + _SWITCH + b"\x81\x02hi",
        sized.replace(b"Host", b"Connection: Upgrade\r\nUpgrade: h2c\r\nHost") + get,
    ):
        yield b"\x20" + data


def run(data):
    return bool(data) and bool(compare(data[1:], data[0]))


def compare(data, choice):
    """The number of requests that reached the upstream whole."""
    passed, tunnelled, is_over = _passed_on([data])
    assert _passed_on(cut(data, choice)) == (passed, tunnelled, is_over)
    for forwarded in passed:
        ours = _read(forwarded)
        assert ours
        assert not ours.rest
        wiring.assert_nothing_withheld([*ours.head.headers, *ours.trailers])
        try:
            theirs = _read_sent(data)
        except h11.RemoteProtocolError as error:
            if not _ALLOWED_SIZE.match(str(error)):
                raise
            return len(passed)
        assert (ours.head.method, ours.body) == (theirs.head.method, theirs.body)
        assert theirs.head.target.endswith(ours.head.target.removeprefix(b"/"))
        data = theirs.rest
    if tunnelled is not None:
        assert tunnelled == data
    elif not is_over:
        assert not _is_whole(data), "neither passed on nor refused"
    return len(passed)


def _passed_on(pieces):
    """The whole requests, the bytes after an upgrade, and whether the proxy has hung up."""
    passed, tunnel = [], None
    with wiring.Wiring() as wired:
        for piece in pieces:
            wired.send(wired.caller, piece)
            while (exchange := wired.caller.exchange) and exchange.body is None:
                connection = exchange.connection
                passed.append(connection.transport.take())
                if exchange.request.upgrade:
                    tunnel = connection.transport
                wired.send(connection, b"HTTP/1.1 101 \r\n" + _SWITCH if tunnel else _OK)
        assert set(wired.refusals) <= {400, 431}
        assert not wired.failures
        if len(wired.forwarded) > len(passed):
            assert _read(wired.forwarded[-1][1].transport.written) is None
        return passed, tunnel and tunnel.written, wired.caller.transport.ended


def _read(data):
    """None unless the first request is whole."""
    server, body = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20), b""
    if data:
        server.receive_data(data)
    while (event := server.next_event()) is not h11.NEED_DATA:
        if isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        else:
            return Reading(head, body, list(event.headers), server.trailing_data[0])
    return None


def _read_sent(data):
    """h11 judges trailers as headers. Those that name a framing mean nothing, and are dropped."""

    def end(headers=()):
        return h11.EndOfMessage(headers=[h for h in headers if h[0].lower() not in _FRAMING])

    with mock.patch("h11._readers.EndOfMessage", end):
        return _read(data.lstrip(b"\r\n"))


def _is_whole(data):
    try:
        return _read_sent(data) is not None
    except h11.RemoteProtocolError:
        return False
