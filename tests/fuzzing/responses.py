"""An upstream's bytes, and then its close. The caller must get the response that h11 finds in
them, a 502, or a reset, however they are cut."""

from typing import NamedTuple

import h11

from fuzzing import wiring
from fuzzing.cutting import cut

WORDS = [*wiring.WORDS, b" 100 ", b" 101 ", b" 204 ", b" 304 ", wiring.REFUSAL + b": no\r\n"]

_SWITCH = b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
_GET, _HEAD, _OLD, _UPGRADE, _UPLOAD = _ASKED = (
    b"GET / HTTP/1.1\r\nHost: x\r\n\r\n",
    b"HEAD / HTTP/1.1\r\nHost: x\r\n\r\n",
    b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: x\r\n" + _SWITCH,
    b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\npart",
)


class Reading(NamedTuple):
    status: int
    body: bytes
    headers: list
    rest: bytes


def seeds():
    sized = b"HTTP/1.1 200 OK\r\nA: b\r\nContent-Length: 5\r\nConnection: keep-alive\r\n\r\nhello"
    for asked in range(len(_ASKED)):
        for data in (
            sized,
            b"HTTP/1.1 100 Continue\r\nX-Own-Refused: no\r\n\r\n" + sized,
            b"HTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 204 None\r\n\r\n",
            b"HTTP/1.0 404 Gone\r\nConnection: close, a\r\nA: 1\r\nX-Own-A: 1\r\n\r\nto the end",
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a\r\nhi\r\n0\r\nT: 1\r\n\r\n",
        ):
            yield bytes((32, asked)) + data
    yield bytes((32, _ASKED.index(_UPGRADE))) + b"HTTP/1.1 101 Yes\r\n" + _SWITCH + b"\x81\x02hi"


def run(data):
    if len(data) < 3:
        return False
    choice, asked, data = data[0], _ASKED[data[1] % len(_ASKED)], data[2:]
    ours = _passed_back(asked, [data])
    assert _passed_back(asked, cut(data, choice)) == ours
    if ours is None:
        return False
    wiring.assert_nothing_withheld(ours.headers)
    assert not ours.rest
    try:
        theirs = _read(asked, data)
    except h11.RemoteProtocolError:
        # A response is written afresh, so the caller is safe from what only h11 would refuse.
        return True
    assert (ours.status, ours.body) == (theirs.status, theirs.body)
    return True


def _passed_back(asked, pieces):
    """None if the caller was told of a failure."""
    with wiring.Wiring() as wired:
        wired.send(wired.caller, asked)
        ((exchange, connection),) = wired.forwarded
        for piece in pieces:
            wired.send(connection, piece)
        if not connection.transport.is_closing():
            connection.eof_received()
        assert exchange.ended
        wire = wired.caller.transport
        if wire.closed:
            return None
        reading = _read(asked, wire.written, closed=wire.ended)
        if wired.failures:
            assert (reading.status, reading.rest) == (502, b"")
            return None
        return reading


def _read(asked, data, closed=True):
    client = h11.Connection(h11.CLIENT, max_incomplete_event_size=1 << 20)
    upgrade = [("Connection", "Upgrade"), ("Upgrade", "websocket")] if asked is _UPGRADE else []
    method = asked.split()[0]
    client.send(h11.Request(method=method, target="/", headers=[("Host", "x"), *upgrade]))
    client.send(h11.EndOfMessage())
    client.receive_data(data)
    if closed:
        client.receive_data(b"")
    status, body, headers = 0, b"", []
    while True:
        event = client.next_event()
        assert event is not h11.NEED_DATA, "the caller would wait for ever"
        if event is h11.PAUSED:
            return Reading(status, client.trailing_data[0], headers, b"")
        if isinstance(event, h11.Data):
            body += event.data
            continue
        # Only a head that comes in one read may keep the place and spelling of its length.
        headers += [each for each in event.headers if each[0] != b"content-length"]
        headers += [(n, v.lstrip(b"0")) for n, v in event.headers if n == b"content-length"]
        if isinstance(event, h11.EndOfMessage):
            return Reading(status, body, headers, client.trailing_data[0])
        status = event.status_code
