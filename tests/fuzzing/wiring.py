"""The real proxy without sockets or a loop, so that each read has exactly the bytes given."""

import functools
import sys

from hotseat.proxy.caller import Caller
from hotseat.proxy.server import Proxy
from hotseat.proxy.terms import Reply
from hotseat.proxy.upstream import Upstream, UpstreamConnection

WITHHELD = b"x-own-"
REFUSAL = b"x-own-refused"
WORDS = [
    *(b"\r\n", b"\r\n\r\n", b"\r", b"\n", b"\t", b" ", b"\0", b"\x0b", b"\x7f", b"\xff", b", "),
    *(b"HTTP/1.1", b"HTTP/1.0", b"HTTP/0.9", b"HTTP/2.0", b"RTSP/1.0", b"HTTP/"),
    *(b"Content-Length: ", b"Content-Length: 0\r\n", b"Content-Length: 5\r\n", b"content_length"),
    *(b"Transfer-Encoding: ", b"Transfer-Encoding: chunked\r\n", b"chunked", b"identity"),
    *(b"Connection: ", b"Proxy-Connection: ", b"close", b"keep-alive", b"upgrade", b"TE: "),
    *(b"Connection: Upgrade\r\n", b"Upgrade: websocket\r\n", b"Upgrade: h2c\r\n", b"Host: "),
    *(b"X-Own-A: 1\r\n", b"x_own_a: 1\r\n", b"0\r\n\r\n", b"1\r\na\r\n", b";a=b", b"0" * 20),
]


class Wire:
    """A transport that keeps what is written to it."""

    def __init__(self):
        self.written = b""
        self.closed = self.ended = False

    def write(self, data):
        assert not self.ended
        self.written += data

    def write_eof(self):
        self.ended = True

    def close(self):
        self.closed = True

    abort = close

    def is_closing(self):
        return self.closed

    def take(self):
        written, self.written = self.written, b""
        return written

    def get_extra_info(self, name):
        return None

    def pause_reading(self):
        pass

    resume_reading = pause_reading


class _Caller(Caller):
    can_splice = False

    def crash(self):
        self.proxy.handler.crashes.append(sys.exception())
        super().crash()


@functools.cache
def _proxy():
    return Proxy(None, withheld_from_requests=[WITHHELD], withheld_from_responses=[WITHHELD])


class Wiring:
    """One caller. `forwarded` has each exchange with the connection that it was given."""

    def __init__(self):
        self.forwarded, self.open, self.refusals, self.failures, self.crashes = [], [], [], [], []
        self.proxy = _proxy()
        self.proxy.handler = self
        self.upstream = Upstream("", 0, keep_alive=1, refusal_header=REFUSAL)
        self.caller = _Caller(self.proxy)
        self.caller.connection_made(Wire())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.caller.connection_lost(None)
        self.upstream.retire()
        self.proxy.connections.clear()
        if self.crashes:
            raise self.crashes[0]
        assert not self.open
        assert not self.upstream.holders

    def send(self, connection, data):
        if not connection.transport.is_closing():
            self.proxy.batch.reads.append((connection, data))
            self.proxy.batch.run()

    def handle(self, exchange):
        if not self.upstream.idle:
            self.upstream.idle.append(UpstreamConnection(self.proxy, self.upstream))
            self.upstream.idle[0].connection_made(Wire())
        self.forwarded.append((exchange, self.upstream.idle[-1]))
        self.open.append(exchange)
        exchange.owner = self
        exchange.forward(self.upstream, b"", 1)

    def refusal(self, status, cause):
        self.refusals.append(status)
        return Reply(status, b"", cause.encode())

    def failed(self, exchange, upstream, failure):
        self.failures.append(failure)
        exchange.reply(Reply(502, b"", b""))

    def ended(self, exchange):
        self.open.remove(exchange)


def assert_nothing_withheld(headers):
    assert not [name for name, _ in headers if name.replace(b"_", b"-").startswith(WITHHELD)]
