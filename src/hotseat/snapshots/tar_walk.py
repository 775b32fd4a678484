"""One pass over a tar that anyone may have made, in bounded memory and in linear time.

Left to itself, `tarfile` holds headers of any length, remembers every member, takes a damaged
header for the end, and before Python 3.11.10 needs quadratic time for some extended headers.
"""

import re
import tarfile
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, cast

END_BLOCK = bytes(tarfile.BLOCKSIZE)

_PIECE_BYTES = 1024 * 1024
_MAX_PADDING_BYTES = 16 * 1024 * 1024
_MAX_RECORDS = 10_000
_MAX_DIGITS_SQUARED = 1024**2
_EXTENDED = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
_RECORD = re.compile(rb"([0-9]{1,20}) [^=]++=")
_DIGITS = re.compile(rb"[0-9]{32,}")
_MALFORMED = (tarfile.TarError, ArithmeticError, IndexError, RecursionError, ValueError)

Names = tuple[str, ...]


class DamagedTar(Exception):
    """The message says how, and may quote the archive."""


class Member(NamedTuple):
    """`pieces` has a file's `data_bytes`, each piece with its offset, and none for a hole. It can
    be read until the next member is asked for."""

    header: tarfile.TarInfo
    data_bytes: int
    pieces: Iterator[tuple[int, bytes]]


def members(next_piece: Callable[[], bytes], max_header_bytes: int) -> Iterator[Member]:
    """`next_piece` gives nothing at the end. Raises DamagedTar, also after the last member."""
    stream = _Stream(next_piece, max_header_bytes)
    try:
        with tarfile.TarFile(
            fileobj=cast(IO[bytes], stream), encoding="utf-8", tarinfo=_Header
        ) as tar:
            while header := tar.next():
                ranges = _ranges(header)
                pieces = _pieces(stream, ranges)
                yield Member(header, sum(length for _, length in ranges), pieces)
                for _ in pieces:
                    pass
                vars(tar).update(members=[], pax_headers={})
                stream.allowance, stream.records = max_header_bytes, 0
    except _MALFORMED as error:
        raise DamagedTar(str(error)) from None
    if stream.last_read != END_BLOCK:
        raise DamagedTar("a header is damaged, or its end is missing")
    stream.read_padding()


def names_of(path: str) -> Names | None:
    """The steps to an archive's entry; None if they could lead out of its folder."""
    names = tuple(part for part in path.split("/") if part not in ("", "."))
    return None if path.startswith("/") or ".." in names else names


class _Stream:
    """A file for `tarfile` that only goes forward, and reads no more than `allowance`."""

    def __init__(self, next_piece: Callable[[], bytes], allowance: int) -> None:
        self.allowance = allowance
        self.records = 0
        self.last_read = b""
        self._next_piece = next_piece
        self._buffer = bytearray()
        self._offset = 0

    def peek(self, size: int) -> bytes:
        if size < 0:
            raise DamagedTar("entries overlap")
        if size > self.allowance:
            raise DamagedTar("a header is too long")
        while len(self._buffer) < size and (piece := self._next_piece()):
            self._buffer += piece
        return bytes(self._buffer[:size])

    def read(self, size: int) -> bytes:
        self.last_read = self.peek(size)
        del self._buffer[:size]
        self.allowance -= len(self.last_read)
        self._offset += len(self.last_read)
        return self.last_read

    def seek(self, offset: int) -> None:
        self.read(offset - self._offset)

    def tell(self) -> int:
        return self._offset

    def read_padding(self) -> None:
        """Reading to the end is what makes a decompressor compare its checksum."""
        self.allowance = _MAX_PADDING_BYTES
        while piece := self.read(_PIECE_BYTES):
            if piece.strip(b"\0"):
                raise DamagedTar("there is data after its end")
            if self.allowance < _PIECE_BYTES:
                raise DamagedTar("the padding at its end is too long")


class _Header(tarfile.TarInfo):
    # The method that `tarfile` leaves to subclasses, called once a header's first block is read.
    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        if self.type in _EXTENDED:
            stream = cast(_Stream, tar.fileobj)
            _check_records(stream, stream.peek(self.size + -self.size % tarfile.BLOCKSIZE))
        return super()._proc_member(tar)  # type: ignore[misc]


def _check_records(stream: _Stream, data: bytes) -> None:
    if sum(len(run[0]) ** 2 for run in _DIGITS.finditer(data)) > _MAX_DIGITS_SQUARED:
        raise DamagedTar("an extended header has too many digits in a row")
    at = 0
    while record := _RECORD.match(data, at):
        at += int(record[1])
        if at <= record.end() or data[at - 1 : at] != b"\n":
            raise DamagedTar("an extended header has a record of the wrong length")
        stream.records += 1
        if stream.records > _MAX_RECORDS:
            raise DamagedTar(f"an entry has over {_MAX_RECORDS:,} extended headers")
    if data[at : at + 1].strip(b"\0"):
        raise DamagedTar("an extended header has something else than records")


def _ranges(header: tarfile.TarInfo) -> list[tuple[int, int]]:
    """The offset and length of each stretch of a file's data."""
    if not header.isreg():
        return []
    if not 0 <= header.size < 1 << 63:
        raise DamagedTar("a file has an impossible size")
    sparse = cast(list[tuple[int, int]] | None, header.sparse)
    ranges = [each for each in ([(0, header.size)] if sparse is None else sparse) if each[1]]
    end = 0
    for offset, length in ranges:
        if not end <= offset < offset + length <= header.size:
            raise DamagedTar("a sparse file's map is wrong")
        end = offset + length
    return ranges


def _pieces(stream: _Stream, ranges: list[tuple[int, int]]) -> Iterator[tuple[int, bytes]]:
    for offset, length in ranges:
        end = offset + length
        stream.allowance += length
        while offset < end:
            if not (piece := stream.read(min(end - offset, _PIECE_BYTES))):
                raise DamagedTar("it ends early")
            yield offset, piece
            offset += len(piece)
