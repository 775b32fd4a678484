"""An archive of code, which anyone may have made, known by its content and unpacked."""

import errno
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
from hotseat.snapshots import code_pack, code_tree, compressions, tar_walk
from hotseat.snapshots.code_tree import Tree, refusal
from hotseat.snapshots.code_zip import unpack_zip

_MAX_HEADER_BYTES = 128 * 1024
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
            if compressions.lacked_memory(error):
                raise refusal(compressions.NEEDS_MEMORY, "compress it with xz -9 or less") from None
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
        if decompressed := compressions.decompressed(start, file):
            is_tar = _unpack_tar(pieces := _within_limit(decompressed), tree)
            for _ in pieces:
                pass  # Damage can make a tar look like any other file; the checksum tells.
            return is_tar
    return _unpack_tar(_within_limit(compressions.pieces_of(file)), tree)


def _is_tar_header(block: bytes) -> bool:
    if block[257:265] in (b"ustar\x0000", b"ustar  \x00"):
        return True
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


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
