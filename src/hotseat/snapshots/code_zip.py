"""A zip of code, entry by entry."""

import os
import stat
import zipfile
from collections.abc import Callable
from typing import IO, Any, cast

from hotseat.model.text import quoted
from hotseat.snapshots import code_tree
from hotseat.snapshots.code_tree import Tree, refusal

_Check = Callable[[int], None]

_LISTED_ENTRY = b"PK\x01\x02"


def unpack_zip(file: IO[bytes], tree: Tree) -> None:
    with open_zip(file, code_tree.check_path_bytes, code_tree.check_entries) as archive:
        for member in archive.infolist():
            name, mode = zip_name(member), member.external_attr >> 16
            if member.flag_bits & 0x1:
                raise refusal("is encrypted", "make it again without a password")
            if name.endswith("/") or stat.S_ISDIR(mode):
                tree.folder(name)
                continue
            if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFLNK):
                raise code_tree.special_file(name)
            # `zipfile` expands the other methods in memory, without a bound.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise refusal(f"compresses {quoted(name)} by an unusual method", "use deflate")
            with archive.open(member) as source:
                if stat.S_ISLNK(mode):
                    tree.link(name, os.fsdecode(source.read(code_tree.MAX_LINK_BYTES)))
                else:
                    tree.expect(member.file_size)
                    tree.file(name, code_tree.pieces_of(source), mode)


def open_zip(file: IO[bytes], check_bytes: _Check, check_entries: _Check) -> zipfile.ZipFile:
    """The checks are given the size of its list of entries, before that is built."""
    watched = _Watched(file, check_bytes, check_entries)
    archive = zipfile.ZipFile(cast(IO[bytes], watched))
    watched.is_listing = False
    return archive


def zip_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    # Some Windows tools separate folders with backslashes.
    if member.create_system == 0:
        name = name.replace("\\", "/")
    if member.flag_bits & 0x800:
        return name
    # macOS and Info-ZIP write UTF-8 without the flag that says so.
    try:
        return name.encode("cp437").decode()
    except UnicodeError:
        return name


class _Watched:
    """`zipfile` reads the list of entries in one piece, and builds all of it before giving any."""

    def __init__(self, file: IO[bytes], check_bytes: _Check, check_entries: _Check) -> None:
        self.is_listing = True
        self._file = file
        self._check_bytes = check_bytes
        self._check_entries = check_entries

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if not self.is_listing:
            return self._file.read(size)
        self._check_bytes(size)
        data = self._file.read(size)
        self._check_entries(data.count(_LISTED_ENTRY))
        return data
