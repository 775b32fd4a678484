"""The real proxy on a thread of its own. A test plays both its caller and its upstream."""

import asyncio
import contextlib
import socket
import struct
import threading
from dataclasses import dataclass

import uvloop

from harness import until
from hotseat.proxy.server import Proxy
from hotseat.proxy.terms import Reply, Timeouts
from hotseat.proxy.upstream import Upstream

GET = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED_OK = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
SWITCH = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\n" + SWITCH + b"\r\n"

_PATIENCE_SECONDS = 20
_FLOOD_BYTES = 256 * 1024 * 1024


def request(lines=b"", method=b"GET", target=b"/"):
    return b"%b %b HTTP/1.1\r\nHost: x\r\n%b\r\n" % (method, target, lines)


def post(length, lines=b"", method=b"POST"):
    return request(b"Content-Length: %d\r\n%b" % (length, lines), method)


def sized(length):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % length


CHUNKED_POST = request(b"Transfer-Encoding: chunked\r\n", b"POST")


@dataclass
class Message:
    line: bytes
    headers: list
    body: bytes = b""
    trailers: bytes = b""

    @property
    def status(self):
        return int(self.line.split()[1])

    def __getitem__(self, name):
        values = [value for key, value in self.headers if key.lower() == name.encode()]
        return b"\n".join(values) if values else None


class Peer:
    def __init__(self, sock):
        sock.settimeout(_PATIENCE_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = sock
        self.file = sock.makefile("rb")
        self.send = sock.sendall
        self.read = self.file.read

    def head(self):
        line = self.file.readline()
        assert line.endswith(b"\r\n"), line
        message = Message(line[:-2], [])
        while (line := self.file.readline()) != b"\r\n":
            name, value = line.split(b":", 1)
            message.headers.append((name, value.strip()))
        return message

    def chunk(self):
        size = int(self.file.readline(), 16)
        data = self.read(size)
        assert not size or self.read(2) == b"\r\n"
        return data

    def message(self):
        message = self.head()
        if message["transfer-encoding"]:
            message.body = b"".join(iter(self.chunk, b""))
            message.trailers = b"".join(iter(self.file.readline, b"\r\n"))
        else:
            message.body = self.read(int(message["content-length"] or 0))
        return message

    def rest(self):
        """What comes until the connection is closed or reset."""
        pieces = []
        with contextlib.suppress(ConnectionResetError):
            while piece := self.file.read1():
                pieces.append(piece)
        return b"".join(pieces)

    def flood(self, piece, stopped):
        """Repeat `piece` until the socket is full and `stopped()`. Returns the bytes sent."""
        sent = 0

        def fill():
            nonlocal sent
            with contextlib.suppress(BlockingIOError):
                while True:
                    sent += self.sock.send(piece[sent % len(piece) :])
                    assert sent < _FLOOD_BYTES, "the proxy never stopped reading"
            return stopped()

        self.sock.setblocking(False)
        until(fill)
        self.sock.settimeout(_PATIENCE_SECONDS)
        return sent

    def close(self):
        self.file.close()
        self.sock.close()

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class Relay:
    """Sends every request to one upstream, once. It answers /here itself, and holds /wait."""

    def __init__(self, port, timeout):
        self.upstream = Upstream("127.0.0.1", port, keep_alive=60)
        self.timeout = timeout
        self.open = set()
        self.handled = 0

    def handle(self, exchange):
        self.handled += 1
        self.open.add(exchange)
        exchange.owner = self
        if exchange.request.target.startswith(b"/here"):
            exchange.reply(Reply(200, b"", exchange.request.target))
        elif exchange.request.target != b"/wait":
            self.forward(exchange)

    def forward(self, exchange):
        exchange.forward(self.upstream, b"", self.timeout)

    def refusal(self, status, cause):
        return Reply(status, b"", cause.encode())

    def failed(self, exchange, upstream, failure):
        exchange.reply(Reply(502, b"", failure.name.encode()))

    def ended(self, exchange):
        self.open.remove(exchange)


class Rig:
    def __init__(self, handler=None, *, timeout=60, withheld=([b"x-own-"],) * 2, **timeouts):
        self.errors = []
        self._peers = []
        self.backend = socket.create_server(("127.0.0.1", 0))
        self.backend.settimeout(_PATIENCE_SECONDS)
        self.relay = Relay(self.backend.getsockname()[1], timeout)
        self.proxy = Proxy(
            handler or self.relay,
            withheld_from_requests=withheld[0],
            withheld_from_responses=withheld[1],
            timeouts=Timeouts(tick=0.01, **timeouts),
        )
        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: self.errors.append(context))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        self.run(self.proxy.start(listener)).result()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def inside(self, function):
        """Call it on the proxy's thread, between two events."""

        async def call():
            return function()

        return self.run(call()).result()

    def call(self, data=b""):
        self._peers.append(caller := Peer(socket.create_connection(self.address)))
        caller.send(data)
        return caller

    def accept(self):
        self._peers.append(upstream := Peer(self.backend.accept()[0]))
        return upstream

    def begin(self, head=GET):
        """A caller, and an upstream that has read this request's head."""
        caller, upstream = self.call(head), self.accept()
        upstream.head()
        return caller, upstream

    def tunnel(self):
        caller, upstream = self.begin(request(SWITCH))
        upstream.send(SWITCHING)
        assert caller.head().status == 101
        return caller, upstream

    def warm(self, head=GET):
        """A caller and an upstream whose connections have carried one request."""
        caller, upstream = self.begin(head)
        upstream.send(OK)
        assert caller.message().body == b"ok"
        return caller, upstream

    def trickle(self, peer, pieces):
        """Have the proxy read each piece by itself."""
        for piece in pieces:
            peer.send(piece)
            self.run(asyncio.sleep(0)).result()

    def let_pass(self, seconds):
        """Return once the proxy has checked its timeouts for this long."""
        self.run(asyncio.sleep(seconds)).result()

    def wait_until_empty(self):
        until(lambda: self.let_pass(0.001) or not self.proxy.connections, 10)

    def paused(self):
        return self.inside(lambda: sum(c.read_paused for c in self.proxy.connections))

    def buffered_bytes(self):
        def count():
            total = sum(c.transport.get_write_buffer_size() for c in self.proxy.connections)
            total += sum(len(caller._unread) for caller in self.proxy.callers)
            return total + sum(len(exchange.held or b"") for exchange in self.relay.open)

        return self.inside(count)

    def close(self):
        """Fail if anything outlives its peers."""
        try:
            for peer in self._peers:
                peer.close()
            self.backend.close()
            self.wait_until_empty()
        finally:
            self.run(self.proxy.drain(0)).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
        assert not self.relay.open
        assert not self.relay.upstream.holders
        assert not self.errors
