"""Finding the end of a body while passing it on."""

import enum
import re

from hotseat.proxy.heads import FIELD_NAME, FIELD_VALUE, MAX_HEAD_BYTES, Malformed, Names

LAST_CHUNK = b"0\r\n\r\n"

_MAX_SIZE_LINE_BYTES = 1024
_SIZE_LINE = re.compile(rb"0*([0-9A-Fa-f]{1,15})(?:[ \t]*;%b)?\r\n" % FIELD_VALUE)
_TRAILER = re.compile(rb"%b:%b\r\n" % (FIELD_NAME, FIELD_VALUE))


class Body:
    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        """What to pass on and, once the body has ended, the bytes that came after it."""
        return data, None


class Sized(Body):
    def __init__(self, length: int) -> None:
        self.remaining = length

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        remaining = self.remaining
        if len(data) < remaining:
            self.remaining -= len(data)
            return data, None
        return data[:remaining], data[remaining:]


class Rechunked(Body):
    """A body that its sender ends by closing, passed on in chunks so that the reader need not."""

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        return (b"%x\r\n%b\r\n" % (len(data), data) if data else b""), None


class _Expect(enum.Enum):
    SIZE = enum.auto()
    END_OF_DATA = enum.auto()
    TRAILER = enum.auto()


class Chunked(Body):
    """Checks chunked framing strictly and writes it afresh, so the reader cannot see it otherwise.

    Extensions are dropped, and so are trailers that `names` would not pass as headers. With
    `framed` false only the data is passed on.
    """

    def __init__(self, names: Names, *, framed: bool = True) -> None:
        self._names = names
        self._framed = framed
        self._expect = _Expect.SIZE
        self._remaining = 0
        self._partial_line = b""
        self._trailer_bytes = 0

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        if self._partial_line:
            data, self._partial_line = self._partial_line + data, b""
        out: list[bytes] = []
        at = 0
        while at < len(data):
            if self._remaining:
                piece = data[at : at + self._remaining]
                out.append(piece)
                self._remaining -= len(piece)
                at += len(piece)
                continue
            end = data.find(b"\n", at) + 1
            self._check_length((end or len(data)) - at)
            if not end:
                self._partial_line = data[at:]
                break
            line, at = data[at:end], end
            last = self._expect is _Expect.TRAILER and line == b"\r\n"
            framing = line if last else self._read_line(line)
            if self._framed:
                out.append(framing)
            if last:
                return b"".join(out), data[at:]
        return b"".join(out), None

    def _check_length(self, length: int) -> None:
        if self._expect is _Expect.TRAILER:
            if self._trailer_bytes + length > MAX_HEAD_BYTES:
                raise Malformed("the trailers are longer than 64 KiB")
        elif self._expect is _Expect.END_OF_DATA and length > 2:
            raise Malformed("a chunk is longer than its size")
        elif length > _MAX_SIZE_LINE_BYTES:
            raise Malformed("a chunk's size line is longer than 1 KiB")

    def _read_line(self, line: bytes) -> bytes:
        if self._expect is _Expect.SIZE:
            size = _SIZE_LINE.fullmatch(line)
            if not size:
                raise Malformed("a chunk's size is not a hexadecimal number ended by CRLF")
            self._remaining = int(size[1], 16)
            self._expect = _Expect.END_OF_DATA if self._remaining else _Expect.TRAILER
            return b"%x\r\n" % self._remaining
        if self._expect is _Expect.END_OF_DATA:
            if line != b"\r\n":
                raise Malformed("a chunk is not ended by CRLF")
            self._expect = _Expect.SIZE
            return line
        if not _TRAILER.fullmatch(line):
            raise Malformed("a trailer is not a header ended by CRLF")
        self._trailer_bytes += len(line)
        return b"" if self._names.notes(line) else line
