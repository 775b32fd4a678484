"""Decompressing what anyone may have made, a piece at a time and in bounded memory."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Iterator
from typing import IO

PIECE_BYTES = 1024 * 1024
# `xz -9` needs 65 MiB. A header may ask for 4 GiB.
MAX_LZMA_BYTES = 80 * 1024 * 1024
NEEDS_MEMORY = f"needs more than {MAX_LZMA_BYTES >> 20} MiB of memory to unpack"


def pieces_of(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    while piece := file.read(PIECE_BYTES):
        yield piece


def decompressed(start: bytes, file: IO[bytes]) -> Iterator[bytes] | None:
    """None unless `start`, the file's first bytes, are those of gzip, bzip2 or xz."""
    if start.startswith(b"\x1f\x8b"):
        return pieces_of(gzip.GzipFile(fileobj=file))
    if re.match(rb"BZh[1-9]1AY&SY", start):
        return pieces_of(bz2.BZ2File(file))
    return _xz_pieces(file) if start.startswith(b"\xfd7zXZ\x00") else None


def expanded(stream: bz2.BZ2Decompressor | lzma.LZMADecompressor, data: bytes) -> Iterator[bytes]:
    """All that `data` adds to the stream's output."""
    while not stream.eof and (data or not stream.needs_input):
        if piece := stream.decompress(data, PIECE_BYTES):
            yield piece
        data = b""


def lacked_memory(error: Exception) -> bool:
    return isinstance(error, lzma.LZMAError) and "limit" in str(error)


def _xz_pieces(file: IO[bytes]) -> Iterator[bytes]:
    """`lzma.LZMAFile` takes no limit on its memory."""
    stream = None
    for data in pieces_of(file):
        # Streams may follow one another, with zeros between them.
        while data := data if stream else data.lstrip(b"\0"):
            stream = stream or lzma.LZMADecompressor(lzma.FORMAT_XZ, MAX_LZMA_BYTES)
            yield from expanded(stream, data)
            data = stream.unused_data
            if stream.eof:
                stream = None
    if stream:
        raise EOFError("it ends early")
