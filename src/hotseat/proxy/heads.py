"""Parsing the head of a request or a response.

httptools is given heads only. Left to frame bodies it cannot say where in a buffer a message ends,
misreads the answer to HEAD, and drops the body of a request that offers an upgrade.
"""

import re
from collections.abc import Iterable

import httptools

MAX_HEAD_BYTES = 64 * 1024

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te "
    b"transfer-encoding upgrade".split()
)
_NOTED = _HOP_BY_HOP | {b"content-length", b"host"}
_MAX_KNOWN_NAMES = 2048
_MAX_KNOWN_NAME_BYTES = 64
_MAX_BODY_BYTES = 2**63 - 1
_HOST = re.compile(rb"(?:[A-Za-z0-9._~%-]*|\[[0-9A-Fa-f:.]+\])(?::[0-9]*)?")
_ABSOLUTE_TARGET = re.compile(rb"https?://([^/?#]+)(.*)", re.IGNORECASE)
_KEEP_ALIVE = (b"keep-alive", b"Keep-Alive")

# The length of a body that has no Content-Length.
CHUNKED = -1
UNTIL_CLOSE = -2


class Malformed(Exception):
    """The peer's bytes are not HTTP/1.1, or could be read in two ways."""


class Names(dict[bytes, bytes]):
    """Maps a header's name, as spelled, to its key among the noted headers; b"" if it passes.

    A header is noted, and not passed on, if it concerns one connection or begins with one of the
    `withheld` prefixes.
    """

    def __init__(self, withheld: Iterable[bytes]) -> None:
        self._withheld = tuple(withheld)

    def __missing__(self, name: bytes) -> bytes:
        lower = name.lower()
        # WSGI and CGI read `_` as `-`, so that spelling must not pass for a withheld header.
        noted = lower in _NOTED or lower.replace(b"_", b"-").startswith(self._withheld)
        key = lower if noted else b""
        if len(name) <= _MAX_KNOWN_NAME_BYTES:
            if len(self) >= _MAX_KNOWN_NAMES:
                self.clear()
            self[name] = key
        return key


class Request:
    """`lines` holds the headers to pass on, framing included. `noted` holds the others by their
    lower-case name, the values of a repeated one joined by newlines."""

    __slots__ = (
        "host",
        "http10",
        "keep_alive",
        "length",
        "lines",
        "method",
        "noted",
        "target",
        "upgrade",
    )
    method: bytes
    target: bytes
    host: bytes
    lines: bytes
    noted: dict[bytes, bytes]
    length: int
    http10: bool
    keep_alive: bool
    upgrade: bool


class Response:
    """`head` is the status line and the headers to pass on, without chunked framing's."""

    __slots__ = ("head", "keep_alive", "length", "noted", "status")
    status: int
    head: bytes
    noted: dict[bytes, bytes]
    length: int
    keep_alive: bool


class _Parser:
    __slots__ = ("_lines", "_names", "_noted")

    def __init__(self, names: Names) -> None:
        self._names = names
        self._lines: list[bytes] = []
        self._noted: dict[bytes, bytes] = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        key = self._names[name]
        if not key:
            self._lines += (name, b": ", value, b"\r\n")
        elif key in self._noted:
            self._noted[key] += b"\n" + value.rstrip()
        else:
            self._noted[key] = value.rstrip()

    def _connection_tokens(self, value: bytes) -> frozenset[bytes]:
        """Read a Connection header, and drop the headers that it names."""
        tokens = frozenset(t.strip() for t in value.lower().replace(b"\n", b",").split(b","))
        lines = self._lines
        for at in range(len(lines) - 4, -1, -4):
            if lines[at].lower() in tokens:
                del lines[at : at + 4]
        return tokens


class RequestParser(_Parser):
    __slots__ = ("_checked_host", "_llhttp")

    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self._checked_host = b""
        self._llhttp: httptools.HttpRequestParser | None = None

    def close(self) -> None:
        """Break the cycle through httptools, so that no garbage collection is needed."""
        self._llhttp = None

    def parse(self, head: bytes) -> Request:
        lines = self._lines = []
        noted = self._noted = {}
        llhttp = self._llhttp or httptools.HttpRequestParser(self)
        request = Request()
        try:
            llhttp.feed_data(head)
        except httptools.HttpParserUpgrade:
            self._llhttp = None
        except httptools.HttpParserError as error:
            raise Malformed(str(error)) from None
        else:
            self._llhttp = llhttp
        try:
            request.method, request.target, version = head[: head.find(b"\r")].split(b" ")
        except ValueError:
            raise Malformed("the request line is not METHOD TARGET HTTP/1.1") from None
        request.http10 = http10 = version != b"HTTP/1.1"
        if http10 and version != b"HTTP/1.0":
            raise Malformed("only HTTP/1.1 and HTTP/1.0 are spoken here")

        connection = noted.get(b"connection")
        request.upgrade = False
        if connection is None:
            request.keep_alive = not http10
        elif connection in _KEEP_ALIVE:
            request.keep_alive = True
        else:
            self._read_connection(request, connection)

        if b"content-length" in noted or b"transfer-encoding" in noted:
            self._read_framing(request)
        else:
            request.length = 0

        host = noted.get(b"host")
        if host is None or host != self._checked_host or not request.target.startswith(b"/"):
            host = self._read_host(request, host)
        request.host = host
        request.noted = noted
        request.lines = b"".join(lines)
        return request

    def _read_connection(self, request: Request, value: bytes) -> None:
        tokens = self._connection_tokens(value)
        request.keep_alive = b"close" not in tokens and (
            not request.http10 or b"keep-alive" in tokens
        )
        # Any other protocol could carry requests whose headers nobody has checked.
        websocket = self._noted.get(b"upgrade", b"").lower() == b"websocket"
        if websocket and b"upgrade" in tokens and request.method == b"GET" and not request.http10:
            request.upgrade = True
            self._lines.append(b"Connection: Upgrade\r\nUpgrade: websocket\r\n")

    def _read_framing(self, request: Request) -> None:
        self._llhttp = None  # It now waits for a body that it will not be given.
        request.length = _declared_length(self._noted)
        if request.length != CHUNKED:
            self._lines.append(b"Content-Length: %d\r\n" % request.length)
        elif request.http10:
            raise Malformed("HTTP/1.0 has no Transfer-Encoding")
        else:
            self._lines.append(b"Transfer-Encoding: chunked\r\n")
        if request.upgrade and request.length:
            raise Malformed("a WebSocket handshake has no body")

    def _read_host(self, request: Request, host: bytes | None) -> bytes:
        if host is None and not request.http10:
            raise Malformed("an HTTP/1.1 request needs a Host header")
        if host and b"\n" in host:
            raise Malformed("the Host header is repeated")
        target = request.target
        if not target.startswith(b"/") and (request.method, target) != (b"OPTIONS", b"*"):
            absolute = _ABSOLUTE_TARGET.fullmatch(target)
            if not absolute:
                raise Malformed("the request's target is neither a path nor an http URL")
            host, rest = absolute.groups()
            request.target = rest if rest.startswith(b"/") else b"/" + rest
        host = host or b""
        if not _HOST.fullmatch(host):
            raise Malformed("the Host header is not a host and port")
        self._checked_host = host
        return host


class ResponseParser(_Parser):
    __slots__ = ()

    def parse(self, head: bytes) -> Response:
        lines = self._lines = []
        noted = self._noted = {}
        llhttp = httptools.HttpResponseParser(self)
        try:
            llhttp.feed_data(head)
        except httptools.HttpParserUpgrade:
            pass
        except httptools.HttpParserError as error:
            raise Malformed(str(error)) from None
        response = Response()
        response.status = llhttp.get_status_code()
        response.noted = noted
        http11 = head.startswith(b"HTTP/1.1 ")
        if response.status < 100 or not (http11 or head.startswith(b"HTTP/1.0 ")):
            raise Malformed("the status line is not HTTP/1.1's")

        connection = noted.get(b"connection")
        if connection is None:
            response.keep_alive = http11
        elif connection in _KEEP_ALIVE:
            response.keep_alive = True
        else:
            tokens = self._connection_tokens(connection)
            response.keep_alive = b"close" not in tokens and (http11 or b"keep-alive" in tokens)

        response.length = length = _declared_length(noted)
        if length >= 0:
            lines.append(b"Content-Length: %d\r\n" % length)
        response.head = b"HTTP/1.1" + head[8 : head.find(b"\n") + 1] + b"".join(lines)
        return response


def _declared_length(noted: dict[bytes, bytes]) -> int:
    length = noted.get(b"content-length")
    if b"transfer-encoding" in noted:
        if length is not None:
            raise Malformed("Content-Length and Transfer-Encoding are both present")
        if noted[b"transfer-encoding"].lower() != b"chunked":
            raise Malformed("the only Transfer-Encoding understood is chunked")
        return CHUNKED
    if length is None:
        return UNTIL_CLOSE
    if not length.isdigit() or len(length) > 20 or (size := int(length)) > _MAX_BODY_BYTES:
        raise Malformed("Content-Length is not one number")
    return size
