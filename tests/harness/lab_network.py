"""Sockets in a lab's network namespace, for a process that stays outside it."""

import contextlib
import ctypes
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

_CLONE_NEWNET = 0x40000000


class Network:
    """The network of the process `pid`."""

    def __init__(self, pid):
        # A namespace is entered by one thread, and a socket stays in the one where it was made.
        self._inside = ThreadPoolExecutor(1, initializer=_enter, initargs=[pid])
        self._listeners = []

    def close(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self._inside.shutdown()

    def connect(self, host, port, timeout=60):
        connection = self._inside.submit(socket.socket).result()
        try:
            connection.settimeout(timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.connect((host, port))
        except OSError:
            connection.close()
            raise
        return connection

    def forward(self, host, port):
        """A port on this machine's loopback that leads to that address inside."""
        self._listeners.append(listener := socket.create_server(("127.0.0.1", 0)))
        _spawn(self._accept, listener, host, port)
        return listener.getsockname()[1]

    def _accept(self, listener, host, port):
        with contextlib.suppress(OSError):
            while True:
                _spawn(self._relay, listener.accept()[0], host, port)

    def _relay(self, outer, host, port):
        with outer, contextlib.suppress(OSError), self.connect(host, port) as inner:
            inner.settimeout(None)
            outer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = _spawn(_copy, inner, outer)
            _copy(outer, inner)
            answers.join()


def _enter(pid):
    with open(f"/proc/{pid}/ns/net") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _spawn(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
