"""Kept connections to one server, for any number of threads."""

import contextlib
import contextvars
import http.client
import select
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from hotseat.client.admin import CUT_BY_A_REFUSAL, Admin, Body, connect, unsendable
from hotseat.client.errors import UnknownFunction, Unreachable, refusal
from hotseat.client.trust import Trust, advice
from hotseat.model.errors import HotseatError

_MAX_KEPT = 32
# Well within the time after which a router closes one.
_KEEP_SECONDS = 30


class Line:
    """Lets another thread end a call that blocks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self.is_cut = False

    def cut(self) -> None:
        with self._lock:
            self.is_cut = True
            for each in self._sockets:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(each, socket.SHUT_RDWR)

    @contextlib.contextmanager
    def holding(self, held: socket.socket) -> Iterator[None]:
        with self._lock:
            if self.is_cut:
                raise ConnectionAbortedError("the call was cancelled")
            self._sockets.add(held)
        try:
            yield
        finally:
            with self._lock:
                self._sockets.discard(held)


LINE: contextvars.ContextVar[Line | None] = contextvars.ContextVar("line", default=None)


class _SourceFailed(Exception):
    """Reading the caller's own data failed, which is no fault of the connection."""


class Connections:
    def __init__(self, url: str, trust: Trust | None = None) -> None:
        self.url = url
        self._trust = trust
        self._kept: list[tuple[http.client.HTTPConnection, float]] = []

    @contextlib.contextmanager
    def request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: Body,
        timeout: float | None,
        body_timeout: float | None = None,
    ) -> Iterator[http.client.HTTPResponse]:
        """Never sent twice. Leaving before the response's end closes the connection."""
        connection, line, response = self._take(), LINE.get() or Line(), None
        sent = {name: value.encode(errors="surrogateescape") for name, value in headers.items()}
        whole = False
        try:
            connection.timeout = timeout
            if connection.sock is None:
                connection.connect()
            assert connection.sock is not None
            connection.sock.settimeout(timeout)
            with line.holding(held := connection.sock):
                all_sent = _send(connection, method, target, sent, body)
                response = connection.getresponse()
                if body_timeout and not response.isclosed():
                    held.settimeout(body_timeout)
                yield response
            whole = all_sent and response.isclosed() and not line.is_cut
        except _SourceFailed as failure:
            raise failure.args[0] from None
        except (OSError, http.client.HTTPException) as error:
            said = f"no whole answer from Hotseat at {self.url}: {error!r}"
            cure = advice(error, self.url) if isinstance(error, ssl.SSLError) else ""
            raise Unreachable(f"{said}; {cure}" if cure else said) from None
        finally:
            if whole and connection.sock and len(self._kept) < _MAX_KEPT:
                self._kept.append((connection, time.monotonic() + _KEEP_SECONDS))
            else:
                if response:
                    response.close()
                connection.close()

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._kept.pop()[0].close()

    def _take(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while True:
                connection, until = self._kept.pop()
                poll = select.poll()
                poll.register(connection.sock, select.POLLIN)
                if time.monotonic() < until and not poll.poll(0):
                    return connection
                connection.close()
        return connect(self.url, None, self._trust)


def _send(
    connection: http.client.HTTPConnection,
    method: str,
    target: str,
    headers: dict[str, bytes],
    body: Body,
) -> bool:
    """False if a refusal ended the connection before the whole body had gone."""
    try:
        whole = body is None or isinstance(body, bytes)
        connection.request(method, target, body if whole else _pieces(body), headers)
    except CUT_BY_A_REFUSAL:
        return False
    except (ValueError, http.client.InvalidURL) as error:
        raise unsendable(error) from None
    return True


def _pieces(source: Any) -> Iterator[bytes]:
    try:
        if hasattr(source, "read"):
            while piece := source.read(1 << 20):
                yield piece.encode() if isinstance(piece, str) else piece
        else:
            yield from source
    except Exception as error:
        raise _SourceFailed(error) from None


class KeptAdmin(Admin):
    """With kept connections, and errors typed by their code."""

    def __init__(self, url: str, token: str, trust: Trust | None = None) -> None:
        super().__init__(url, token, trust)
        self.connections = Connections(url, trust)

    @contextlib.contextmanager
    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | None],
        body: Body,
        timeout: float | None,
    ) -> Iterator[http.client.HTTPResponse]:
        target = with_query(f"/api/v1/{path}", query)
        headers = {"Authorization": f"Bearer {self._token}"}
        with self.connections.request(method, target, headers, body, timeout) as response:
            if response.status != 200:
                raise self._error(response)
            yield response

    def _error(self, response: http.client.HTTPResponse) -> HotseatError:
        error = refusal(response)
        return self._not_the_api() if isinstance(error, UnknownFunction) else error


def with_query(path: str, query: Mapping[str, str | None]) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='surrogateescape')}" if given else path
