"""An archive of code, which anyone may have made, known by its content and unpacked."""

import bz2
import errno
import gzip
import io
import itertools
import lzma
import os
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted, shortened
from hotseat.snapshots import code_pack, code_tree, tar_walk
from hotseat.snapshots.code_tree import PIECE_BYTES, Tree, refusal
from hotseat.snapshots.code_zip import unpack_zip

_MAX_HEADER_BYTES = 128 * 1024
# `xz -9` needs 65 MiB. A header may ask for 4 GiB.
_MAX_XZ_MEMORY_BYTES = 80 * 1024 * 1024
_CORRUPTION = (
    tar_walk.DamagedTar,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    IndexError,
    NotImplementedError,
    OverflowError,
    ValueError,
)
# A name that this file system cannot hold, or cannot tell from another.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EEXIST)


def unpack(archive: Path, target: Path, *, name: str, strip_root: bool) -> None:
    """Fill the empty folder `target` from a zip or a tar, or save any other file in it as `name`.

    `strip_root` drops a sole top-level folder, unless it is a Python package. A fault of the
    archive raises InvalidInput, and one of the disk OSError. The caller then removes `target`.
    """
    tree = Tree(target, strip_root)
    with archive.open("rb") as file:
        try:
            if not _unpack_archive(file, tree):
                file.seek(0)
                tree.single_file(_base_name(name), file)
            tree.finish()
        except _CORRUPTION as error:
            if isinstance(error, lzma.LZMAError) and "limit" in str(error):
                problem = f"needs more than {_MAX_XZ_MEMORY_BYTES >> 20} MiB of memory to unpack"
                raise refusal(problem, "compress it with xz -9 or less") from None
            raise _corrupt(error) from None
        except OSError as error:
            if error.errno in _BAD_NAME:
                entry = quoted(os.path.basename(os.fsdecode(error.filename2 or error.filename)))
                raise refusal(f"cannot be unpacked at {entry} ({error.strerror})") from None
            # Decompressors raise OSError without a number, and a wild offset fails to seek.
            if error.errno in (None, errno.EINVAL):
                raise _corrupt(error) from None
            raise


def _corrupt(cause: object) -> InvalidInput:
    detail = shortened(str(cause)) or "it ends early"
    return refusal(f"is corrupt or truncated ({detail})", "make or download it again")


def _base_name(name: str) -> str:
    base = re.split(r"[/\\]", name)[-1]
    base = "".join(c if c.isprintable() else "_" for c in base)
    # The end is kept, because it has the suffix.
    base = base.encode()[-255:].decode(errors="ignore")
    return "main.py" if base in ("", ".", "..") else base


def _unpack_archive(file: IO[bytes], tree: Tree) -> bool:
    """False if the file is no archive."""
    start = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    # A tar begins with a file's name, which can look like any other format's signature.
    if not _is_tar_header(start):
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            unpack_zip(file, tree)
            return True
        if decompressed := _decompressed(start, file):
            is_tar = _unpack_tar(pieces := _within_limit(decompressed), tree)
            for _ in pieces:
                pass  # Damage can make a tar look like any other file; the checksum tells.
            return is_tar
    return _unpack_tar(_within_limit(_pieces(file)), tree)


def _decompressed(start: bytes, file: IO[bytes]) -> Iterator[bytes] | None:
    if start.startswith(b"\x1f\x8b"):
        return _pieces(gzip.GzipFile(fileobj=file))
    if re.match(rb"BZh[1-9]1AY&SY", start):
        return _pieces(bz2.BZ2File(file))
    return _xz_pieces(file) if start.startswith(b"\xfd7zXZ\x00") else None


def _is_tar_header(block: bytes) -> bool:
    if block[257:265] in (b"ustar\x0000", b"ustar  \x00"):
        return True
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _pieces(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    while piece := file.read(PIECE_BYTES):
        yield piece


def _xz_pieces(file: IO[bytes]) -> Iterator[bytes]:
    """`lzma.LZMAFile` takes no limit on its memory."""
    stream = None
    for data in _pieces(file):
        # Streams may follow one another, with zeros between them.
        while stream or (data := data.lstrip(b"\0")):
            stream = stream or lzma.LZMADecompressor(lzma.FORMAT_XZ, _MAX_XZ_MEMORY_BYTES)
            if piece := stream.decompress(data, PIECE_BYTES):
                yield piece
            data = stream.unused_data
            if stream.eof:
                stream = None
            elif stream.needs_input:
                break
    if stream:
        raise EOFError


def _within_limit(pieces: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for piece in pieces:
        size += len(piece)
        if size > code_pack.MAX_ARCHIVE_BYTES:
            raise code_tree.too_large()
        yield piece


def _unpack_tar(pieces: Iterator[bytes], tree: Tree) -> bool:
    start = b""
    while len(start) < tarfile.BLOCKSIZE and (piece := next(pieces, b"")):
        start += piece
    whole = itertools.chain([start], pieces)
    if not _is_tar_header(start[: tarfile.BLOCKSIZE]):
        # A tar without entries is all zeros.
        return start.startswith(tar_walk.END_BLOCK) and not any(p.strip(b"\0") for p in whole)
    for header, _, data in tar_walk.members(lambda: next(whole, b""), _MAX_HEADER_BYTES):
        if header.isdir():
            tree.folder(header.name)
        elif header.issym():
            tree.link(header.name, header.linkname)
        elif header.islnk():
            tree.copy(header.name, header.linkname)
        elif header.isreg():
            tree.file(header.name, data, header.mode, header.size)
        else:
            raise code_tree.special_file(header.name)
    return True
