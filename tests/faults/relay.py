"""A TCP relay on loopback that can be cut."""

import contextlib
import socket
import threading


class Relay:
    """While it is cut, nothing passes and nobody is told. The connections that were used meanwhile
    then break, so what was sent on them may or may not have arrived."""

    def __init__(self, to):
        self._to = to
        self._whole = threading.Event()
        self._whole.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def cut(self):
        self._whole.clear()
        try:
            yield
        finally:
            self._whole.set()

    def _accept(self):
        while True:
            threading.Thread(
                target=self._join, args=self._listener.accept()[:1], daemon=True
            ).start()

    def _join(self, near):
        with near, socket.socket() as far, contextlib.suppress(OSError):
            far.connect(("127.0.0.1", self._to))
            (back := threading.Thread(target=self._copy, args=[far, near], daemon=True)).start()
            self._copy(near, far)
            back.join()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(65536)) and self._whole.is_set():
                sink.sendall(data)
        self._whole.wait()
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
