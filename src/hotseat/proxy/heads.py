"""Parsing the head of a request or a response.

httptools is given heads only. Left to frame bodies it cannot say where in a buffer a message ends,
misreads the answer to HEAD, and drops the body of a request that offers an upgrade. It checks the
syntax, so that every line is known to be `name:value` ended by CRLF. It is given no callbacks:
one for each header costs more than all the rest, so a pattern picks out the few that matter here.
"""

import re
from collections.abc import Iterable
from typing import Any

import httptools

MAX_HEAD_BYTES = 64 * 1024
FIELD_NAME = rb"[-!#$%&'*+.^_`|~0-9A-Za-z]++"
FIELD_VALUE = rb"[\t\x20-\x7e\x80-\xff]*+"

_ALWAYS_NOTED = (
    b"host content-length connection keep-alive proxy-authenticate proxy-authorization "
    b"proxy-connection te transfer-encoding upgrade"
).split()
_MAX_BODY_BYTES = 2**63 - 1
_HOST = re.compile(rb"(?:[A-Za-z0-9._~%-]*|\[[0-9A-Fa-f:.]+\])(?::[0-9]*)?")
_ABSOLUTE_TARGET = re.compile(rb"https?://([^/?#]+)(.*)", re.IGNORECASE)
# httptools lets control characters pass in the reason.
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] [1-9]\d\d(?: %b)?\r\n" % FIELD_VALUE)
_KEEP_ALIVE = (b"keep-alive", b"Keep-Alive")
_USUAL_TOKENS = frozenset((b"close", b"keep-alive", b"upgrade"))
_SLASH, _LF = b"/\n"
_BARE_LF = "its lines do not end with CRLF"
_NO_CALLBACKS: Any = None

# The length of a body that has no Content-Length.
CHUNKED = -1
UNTIL_CLOSE = -2


class Malformed(Exception):
    """The peer's bytes are not HTTP/1.1, or could be read in two ways."""


def check_line_ends(partial_head: bytes) -> None:
    """A sender of a bare LF may take its head for whole, and wait for an answer."""
    if partial_head.count(b"\n") != partial_head.count(b"\r\n"):
        raise Malformed(_BARE_LF)


class Names:
    """Which headers are noted, and not passed on as they came: those that concern one connection,
    and those that begin with one of the `withheld` prefixes."""

    def __init__(self, withheld: Iterable[bytes]) -> None:
        # WSGI and CGI read `_` as `-`, so that spelling must not pass for a withheld header.
        prefixes = [b"[-_]".join(map(re.escape, p.split(b"-"))) + b"[^:]*+" for p in withheld]
        names = [*_ALWAYS_NOTED, *prefixes]
        # Looking at the first letter dismisses most lines without trying each name.
        initials = bytes({name[0] for name in names})
        self.pattern = b"(?=[%b])(?i:%b)" % (initials + initials.upper(), b"|".join(names))
        self._noted_line = re.compile(rb"\r\n(%b):[ \t]*+([^\r]*+)" % self.pattern)

    def notes(self, line: bytes) -> bool:
        return self._noted_line.match(b"\r\n" + line) is not None

    def sift(self, head: bytes) -> tuple[bytes, dict[bytes, bytes]]:
        """A well-formed head without its noted headers and its empty line; and those headers."""
        parts = self._noted_line.split(head)
        noted: dict[bytes, bytes] = {}
        for at in range(1, len(parts), 3):
            name = parts[at].lower()
            if name in noted:
                noted[name] += b"\n" + parts[at + 1].rstrip()
            else:
                noted[name] = parts[at + 1].rstrip()
        return b"".join(parts[::3])[:-2], noted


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


class RequestParser:
    """Reads one connection's requests."""

    __slots__ = ("_checked_host", "_llhttp", "_names")

    def __init__(self, names: Names) -> None:
        self._names = names
        self._checked_host = b""
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._llhttp = httptools.HttpRequestParser(_NO_CALLBACKS)
        # Whether a connection goes on is decided here; llhttp would obey Proxy-Connection too.
        self._llhttp.set_dangerous_leniencies(lenient_keep_alive=True)

    def parse(self, head: bytes) -> Request:
        try:
            self._llhttp.feed_data(head)
        except httptools.HttpParserUpgrade:
            self._start_afresh()
        except httptools.HttpParserError as error:
            raise Malformed(str(error)) from None
        request = Request()
        passed, noted = self._names.sift(head)
        request.noted = noted
        line, _, request.lines = passed.partition(b"\r\n")
        try:
            request.method, request.target, version = line.split(b" ")
        except ValueError:
            raise Malformed("the request line is not METHOD TARGET HTTP/1.1") from None
        request.http10 = http10 = version != b"HTTP/1.1"
        if http10 and version != b"HTTP/1.0":
            raise Malformed("only HTTP/1.1 and HTTP/1.0 are spoken here")
        # llhttp takes `GET /a<LF>B:c HTTP/1.1` for a line of HTTP/0.9 and a header.
        if _LF in line:
            raise Malformed(_BARE_LF)

        request.upgrade = False
        if b"connection" not in noted:
            request.keep_alive = not http10
        elif noted[b"connection"] in _KEEP_ALIVE:
            request.keep_alive = True
        else:
            _read_connection(request)

        if b"content-length" in noted or b"transfer-encoding" in noted:
            self._start_afresh()  # It now waits for a body that it will not be given.
            _read_framing(request)
        else:
            request.length = 0

        host = noted.get(b"host")
        if host is None or host != self._checked_host or request.target[0] != _SLASH:
            host = self._read_host(request, host)
        request.host = host
        return request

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


def _read_connection(request: Request) -> None:
    tokens = _tokens(request.noted[b"connection"])
    request.lines = _without(tokens, request.lines)
    request.keep_alive = b"close" not in tokens and (not request.http10 or b"keep-alive" in tokens)
    # Any other protocol could carry requests whose headers nobody has checked.
    websocket = request.noted.get(b"upgrade", b"").lower() == b"websocket"
    if websocket and b"upgrade" in tokens and request.method == b"GET" and not request.http10:
        request.upgrade = True
        request.lines += b"Connection: Upgrade\r\nUpgrade: websocket\r\n"


def _read_framing(request: Request) -> None:
    request.length = _declared_length(request.noted)
    if request.length != CHUNKED:
        request.lines += b"Content-Length: %d\r\n" % request.length
    elif request.http10:
        raise Malformed("HTTP/1.0 has no Transfer-Encoding")
    else:
        request.lines += b"Transfer-Encoding: chunked\r\n"
    if request.upgrade and request.length:
        raise Malformed("a WebSocket handshake has no body")


class UsualResponses:
    """Reads in one step the head that most responses have, for half of `parse_response`'s cost.

    That is a final status that has a body, one Content-Length, and no other noted header except
    to say keep-alive.
    """

    def __init__(self, names: Names) -> None:
        parts = {
            b"text": FIELD_VALUE,
            b"plain": rb"(?:(?!%b:)%b:%b\r\n)*+" % (names.pattern, FIELD_NAME, FIELD_VALUE),
            b"kept": rb"(?:(?i:connection: keep-alive|keep-alive:%b)\r\n)*+" % FIELD_VALUE,
        }
        self._head = re.compile(
            rb"(HTTP/1\.1 (?![23]04)[2-5]\d\d %(text)b\r\n%(plain)b)%(kept)b"
            rb"(%(plain)b(?i:content-length): (\d{1,15})\r\n%(plain)b)%(kept)b"
            rb"(%(plain)b)\r\n" % parts
        )

    def read(self, data: bytes) -> tuple[bytes, int, bytes] | None:
        """The head to pass on, the body's length, and the bytes after the head."""
        usual = self._head.match(data, 0, MAX_HEAD_BYTES)
        if usual is None:
            return None
        first, middle, length, last = usual.groups()
        return first + middle + last, int(length), data[usual.end() :]


def parse_response(head: bytes, names: Names) -> Response:
    llhttp = httptools.HttpResponseParser(_NO_CALLBACKS)
    try:
        llhttp.feed_data(head)
    except httptools.HttpParserUpgrade:
        pass
    except httptools.HttpParserError as error:
        raise Malformed(str(error)) from None
    response = Response()
    response.status = llhttp.get_status_code()
    passed, noted = names.sift(head)
    response.noted = noted
    if not _STATUS_LINE.match(head):
        raise Malformed("the status line is not HTTP/1.1's")
    http11 = head[:9] == b"HTTP/1.1 "
    if not http11:
        passed = b"HTTP/1.1" + passed[8:]

    if b"connection" not in noted:
        response.keep_alive = http11
    elif noted[b"connection"] in _KEEP_ALIVE:
        response.keep_alive = True
    else:
        tokens = _tokens(noted[b"connection"])
        passed = _without(tokens, passed)
        response.keep_alive = b"close" not in tokens and (http11 or b"keep-alive" in tokens)

    response.length = length = _declared_length(noted)
    response.head = passed if length < 0 else b"%bContent-Length: %d\r\n" % (passed, length)
    return response


def _tokens(connection: bytes) -> set[bytes]:
    return {token.strip() for token in connection.lower().replace(b"\n", b",").split(b",")}


def _without(names: set[bytes], lines: bytes) -> bytes:
    """Drop the headers that a Connection header names."""
    if names <= _USUAL_TOKENS:
        return lines
    return b"".join(
        line
        for line in lines.splitlines(keepends=True)
        if line.startswith(b"HTTP/") or line.partition(b":")[0].lower() not in names
    )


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
