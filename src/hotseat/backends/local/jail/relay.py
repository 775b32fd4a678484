"""Carries an instance's connections into its jail, byte for byte.

It has an epoll of its own, because asyncio does not hear of a reset on a socket that it has
stopped reading, and a gate must learn that its caller has left.
"""

import asyncio
import contextlib
import select
import socket
import struct
import time

from hotseat.wire import jail

_BACKLOG = 2048
_READ_BYTES = 256 * 1024
_READS_IN_A_TURN = 16
_FIRST_PROBE_SECONDS = 0.001
_LAST_PROBE_SECONDS = 0.05
_NO_DESCRIPTOR_SECONDS = 0.1
_DRAIN_SECONDS = 2
_RESET = struct.pack("ii", 1, 0)


class _End:
    """`unsent` is what the peer has read and this socket has not taken yet."""

    peer: "_End"

    def __init__(self, connection: socket.socket, *, inside: bool) -> None:
        self.socket = connection
        self.inside = inside
        self.unsent = b""
        self.exhausted = False


class Relay:
    """The port accepts only while the server's does, since that is how readiness is told."""

    def __init__(self, port: socket.socket) -> None:
        """`port` is bound, outside, and does not listen yet."""
        self._port = port
        self._loop = asyncio.get_running_loop()
        self._epoll = select.epoll()
        self._events = select.EPOLLIN | select.EPOLLOUT | select.EPOLLET
        self._ends: dict[int, _End] = {}
        self._probing: asyncio.TimerHandle | None = None
        port.setblocking(False)
        self._loop.add_reader(self._epoll.fileno(), self._turn)

    def open(self) -> None:
        self._port.listen(_BACKLOG)
        self._loop.add_reader(self._port, self._accept)

    def open_with_server(self, pause: float = _FIRST_PROBE_SECONDS) -> None:
        with contextlib.suppress(OSError), _connect() as probe:
            probe.getpeername()
            self.open()
            return
        later = min(pause * 1.1, _LAST_PROBE_SECONDS)
        self._probing = self._loop.call_later(pause, self.open_with_server, later)

    async def drain(self) -> None:
        """Pass on what a server that has ended still said."""
        self._shut()
        deadline = time.monotonic() + _DRAIN_SECONDS
        while any(end.inside and not end.exhausted for end in self._ends.values()):
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(_FIRST_PROBE_SECONDS)

    def _shut(self) -> None:
        if self._probing:
            self._probing.cancel()
        self._loop.remove_reader(self._port)
        with contextlib.suppress(OSError):
            self._port.shutdown(socket.SHUT_RD)  # It stays bound.

    def _accept(self) -> None:
        try:
            caller, _ = self._port.accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError:
            self._loop.remove_reader(self._port)
            self._probing = self._loop.call_later(_NO_DESCRIPTOR_SECONDS, self.open)
            return
        try:
            server = _connect()
        except OSError as error:
            _reset(caller)
            if isinstance(error, ConnectionRefusedError):
                self._shut()
                self.open_with_server()
            return
        outer, inner = _End(caller, inside=False), _End(server, inside=True)
        outer.peer, inner.peer = inner, outer
        for end in (outer, inner):
            end.socket.setblocking(False)
            end.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._ends[end.socket.fileno()] = end
            self._epoll.register(end.socket, self._events)
        self._pump(outer)

    def _turn(self) -> None:
        for descriptor, events in self._epoll.poll(0):
            if (end := self._ends.get(descriptor)) is None:
                continue
            if events & select.EPOLLERR and not end.inside:
                self._close(end, reset=True)
                continue
            if end.unsent:
                self._pump(end.peer)
            if events != select.EPOLLOUT and descriptor in self._ends:
                self._pump(end)

    def _pump(self, source: _End) -> None:
        target = source.peer
        for _ in range(_READS_IN_A_TURN):
            if not target.unsent and not self._read(source):
                return
            try:
                target.unsent = target.unsent[target.socket.send(target.unsent) :]
            except BlockingIOError:
                return
            except OSError:
                if not target.inside:
                    self._close(source, reset=True)
                    return
                # A server may answer and close before it has read the request.
                target.unsent, source.exhausted = b"", True
                if target.exhausted:
                    self._close(source, reset=False)
                return
        self._epoll.modify(source.socket, self._events)  # So that it is reported again.
        self._epoll.modify(target.socket, self._events)

    def _read(self, source: _End) -> bool:
        if source.exhausted:
            return False
        try:
            source.peer.unsent = source.socket.recv(_READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            self._close(source, reset=True)
            return False
        if source.peer.unsent:
            return True
        source.exhausted = True
        if source.peer.exhausted:
            self._close(source, reset=False)
        else:
            with contextlib.suppress(OSError):
                source.peer.socket.shutdown(socket.SHUT_WR)
        return False

    def _close(self, end: _End, *, reset: bool) -> None:
        for each in (end, end.peer):
            del self._ends[each.socket.fileno()]
            if reset:
                _reset(each.socket)
            else:
                each.socket.close()


def _connect() -> socket.socket:
    """On the loopback the answer is there at once, unless the server's backlog is full."""
    server = socket.socket()
    server.setblocking(False)
    server.connect_ex(jail.ADDRESS)
    if number := server.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        server.close()
        raise OSError(number, "the server does not accept")
    return server


def _reset(connection: socket.socket) -> None:
    with connection, contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
