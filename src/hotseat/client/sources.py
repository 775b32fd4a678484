"""Whatever a user imports, as a stream of uncompressed tar."""

import contextlib
import io
import itertools
import lzma
import os
import re
import shutil
import struct
import sys
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple, cast

import zstandard

from hotseat.client.tarring import END, PIECE_BYTES, Files, contents, header
from hotseat.client.zip_source import zip_as_tar
from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted, shortened, visible
from hotseat.snapshots.compressions import NEEDS_MEMORY, decompressed, lacked_memory, pieces_of

STDIN = Path("-")

_ZSTD = b"\x28\xb5\x2f\xfd"
_ARCHIVE_NAME = re.compile(r".*\.(zip|tgz|tbz2?|txz|tar(\.\w+)?)", re.IGNORECASE | re.DOTALL)
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    struct.error,
    EOFError,
    IndexError,
    NotImplementedError,
    OSError,
    OverflowError,
    ValueError,
)
_SQLITE_WITH_LOG = re.compile(rb"SQLite format 3\0..\x02", re.DOTALL)


class Source(NamedTuple):
    """`size_bytes` is about the length of `tar`, if that is known."""

    tar: Iterator[bytes]
    size_bytes: int | None


@contextlib.contextmanager
def open_source(
    path: Path, name: str | None, skip: Path, warn: Callable[[str], None]
) -> Iterator[Source]:
    """A folder's entries without the folder `skip`, an archive's, or one file.

    With `name` it is one file whatever it holds, and gets that name. Raises InvalidInput.
    """
    if name is not None and {"", ".", ".."} & set(name.split("/")):
        raise InvalidInput(f"--as {quoted(name)} is no path in a workspace; write it like a/b.db")
    label = "standard input" if path == STDIN else quoted(str(path))
    with contextlib.ExitStack() as stack:
        with _reading(label):
            source = _open(path, name, skip, warn, stack)
        yield source._replace(tar=_gathered(source.tar, label))


def _open(
    path: Path,
    name: str | None,
    skip: Path,
    warn: Callable[[str], None],
    stack: contextlib.ExitStack,
) -> Source:
    files = Files(warn)
    if path != STDIN and path.is_dir():
        if name is not None:
            raise InvalidInput("--as names a single file, and this is a folder")
        files.add_folder(path, skip)
        return Source(files.tar(), files.size_bytes)
    file = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
    is_file = path != STDIN and path.is_file()
    start = file.read(tarfile.BLOCKSIZE)
    whole = cast(IO[bytes], io.BufferedReader(_Rejoined(start, file)))
    if name is None and _is_zip(start, path):
        return Source(*zip_as_tar(file if is_file else _spool(whole, stack)))
    if name is None and _is_tar(start):
        return Source(pieces_of(whole), path.stat().st_size if is_file else None)
    if name is None and (unpacked := _compressed_tar(start, whole)):
        return Source(unpacked, None)
    if name is None and (not is_file or _ARCHIVE_NAME.fullmatch(path.name)):
        raise ValueError("it is no tar or zip; to import it as one file, name that with --as")
    if is_file:
        files.add_file(path, name or path.name)
        return Source(files.tar(), files.size_bytes)
    if not start:
        raise ValueError("it is empty")
    if _SQLITE_WITH_LOG.match(start):
        warn(
            "this SQLite database keeps its newest commits in a -wal file, which a pipe does not "
            "carry; if it has one, import it by its path"
        )
    return _one_file(_spool(whole, stack), name or "")


@contextlib.contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or shortened(str(error))
        if lacked_memory(error):
            cause = f"it {NEEDS_MEMORY}; unpack it, and import the folder"
        if filename := getattr(error, "filename", None):
            label = quoted(os.fsdecode(filename))
        raise InvalidInput(f"{label} cannot be imported: {visible(cause)}") from None


def _gathered(parts: Iterator[bytes], label: str) -> Iterator[bytes]:
    gathered = bytearray()
    with _reading(label):
        for part in parts:
            gathered += part
            if len(gathered) >= PIECE_BYTES:
                yield bytes(gathered)
                gathered.clear()
    yield bytes(gathered)


class _Rejoined(io.RawIOBase):
    """A stream with its start put back."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _spool(stream: IO[bytes], stack: contextlib.ExitStack) -> IO[bytes]:
    """A zip is read from its end, and a tar gives a file's length first."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, file, PIECE_BYTES)
    return file


def _one_file(file: IO[bytes], name: str) -> Source:
    def tar() -> Iterator[bytes]:
        yield header(name, tarfile.REGTYPE, 0o644, time.time_ns(), size)
        yield from contents(file, size)
        yield END

    size = file.tell()
    file.seek(0)
    return Source(tar(), size)


def _is_tar(start: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _is_zip(start: bytes, path: Path) -> bool:
    """Spreadsheets and jars are zips too, and are meant as one file."""
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06")) and path.suffix.lower() in ("", ".zip")


def _compressed_tar(start: bytes, whole: IO[bytes]) -> Iterator[bytes] | None:
    if start.startswith(_ZSTD):  # It refuses a window above 128 MiB by itself.
        reader = zstandard.ZstdDecompressor().stream_reader(whole, read_across_frames=True)
        pieces = pieces_of(io.BufferedReader(reader))
    elif (found := decompressed(start, whole)) is None:
        return None
    else:
        pieces = found
    inner = b""
    while len(inner) < tarfile.BLOCKSIZE and (piece := next(pieces, b"")):
        inner += piece
    if not _is_tar(inner[: tarfile.BLOCKSIZE]):
        raise ValueError("it is compressed but no tar; unpack it, or keep it so with --as")
    return itertools.chain([inner], pieces)
