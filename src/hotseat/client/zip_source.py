"""A zip to import, as a stream of tar."""

import bz2
import copy
import lzma
import os
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from hotseat.client.tarring import END, header
from hotseat.model.text import quoted
from hotseat.snapshots.code_zip import open_zip, zip_name
from hotseat.snapshots.compressions import MAX_LZMA_BYTES, expanded, pieces_of

_MAX_LINK_BYTES = 4096
_MAX_LISTING_BYTES = 256 * 1024 * 1024
# A version and a length come before LZMA's own five bytes.
_LZMA_AT, _LZMA_HEAD_BYTES = 4, 9
_UNKNOWN_SIZE = b"\xff" * 8


def zip_as_tar(file: IO[bytes]) -> tuple[Iterator[bytes], int]:
    """Also gives the size of its files. Raises what `zipfile` and the decompressors do."""

    def tar() -> Iterator[bytes]:
        for member in members:
            yield from _entry(archive, member)
        yield END

    archive = open_zip(file, _check_listing, lambda entries: None)
    members = [m for m in archive.infolist() if not m.filename.startswith("__MACOSX/")]
    if any(member.flag_bits & 0x1 for member in members):
        raise ValueError("it is encrypted; make it again without a password")
    return tar(), sum(member.file_size for member in members)


def _check_listing(size_bytes: int) -> None:
    if size_bytes > _MAX_LISTING_BYTES:
        limit = f"{_MAX_LISTING_BYTES >> 20} MiB"
        raise ValueError(f"its list of entries passes the limit of {limit}; use a tar")


def _entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    name, mode = zip_name(member), member.external_attr >> 16
    mtime_ns = int(time.mktime((*member.date_time, 0, 0, -1))) * 1_000_000_000
    if name.endswith("/") or stat.S_ISDIR(mode):
        yield header(name, tarfile.DIRTYPE, mode | 0o700, mtime_ns)
    elif stat.S_ISLNK(mode):
        if member.file_size > _MAX_LINK_BYTES:
            raise ValueError(f"the link {quoted(name)} is longer than {_MAX_LINK_BYTES} bytes")
        target = os.fsdecode(b"".join(_contents(archive, member)))
        yield header(name, tarfile.SYMTYPE, mode, mtime_ns, target=target)
    else:
        yield header(name, tarfile.REGTYPE, mode & 0o777 or 0o644, mtime_ns, member.file_size)
        yield from _contents(archive, member)
        yield bytes(-member.file_size % tarfile.BLOCKSIZE)


def _contents(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    left, checksum = member.file_size, 0
    for piece in _pieces(archive, member):
        checksum = zlib.crc32(piece := piece[:left], checksum)
        yield piece
        if not (left := left - len(piece)):
            break
    if left or checksum != member.CRC:
        raise ValueError(f"{quoted(zip_name(member))} is damaged or ends early")


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with archive.open(member) as file:
            yield from pieces_of(file)
        return
    # `zipfile` expands these two without a bound, so it is asked for the bytes as they are stored.
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    with archive.open(stored) as file:
        stream: bz2.BZ2Decompressor | lzma.LZMADecompressor = bz2.BZ2Decompressor()
        if member.compress_type == zipfile.ZIP_LZMA:
            stream = lzma.LZMADecompressor(lzma.FORMAT_ALONE, MAX_LZMA_BYTES)
            yield from expanded(stream, file.read(_LZMA_HEAD_BYTES)[_LZMA_AT:] + _UNKNOWN_SIZE)
        for data in pieces_of(file):
            yield from expanded(stream, data)
