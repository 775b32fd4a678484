"""An archive of code, which anyone may have made, into a folder that it cannot leave.

Links are created after everything else, so nothing is ever written through one.
"""

import bz2
import errno
import gzip
import io
import lzma
import os
import re
import stat
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted, shortened, visible
from hotseat.snapshots import code_pack
from hotseat.snapshots.code_pack import Kind

_CHUNK_BYTES = 1024 * 1024
# `tarfile` holds a member's extended headers in memory, whatever length they claim.
_MAX_HEADER_BYTES = 128 * 1024
_MAX_LINK_BYTES = 4096
_MAX_LINK_STEPS = 4 * code_pack.MAX_CODE_LEVELS
_END_BLOCK = bytes(tarfile.BLOCKSIZE)

_COMPRESSIONS: tuple[tuple[bytes, Callable[[IO[bytes]], io.BufferedIOBase]], ...] = (
    (rb"\x1f\x8b", lambda file: gzip.GzipFile(fileobj=file)),
    (rb"BZh[1-9]1AY&SY", bz2.BZ2File),
    (rb"\xfd7zXZ\x00", lzma.LZMAFile),
)
_CORRUPTION = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    IndexError,
    NotImplementedError,
    OverflowError,
    RecursionError,
    ValueError,
)
# A name that this file system cannot hold, or cannot tell from another.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EEXIST)
_FINDER_LITTER = re.compile(r"__MACOSX|\.DS_Store|\._.*")

Names = tuple[str, ...]


def unpack(archive: Path, target: Path, *, name: str, strip_root: bool) -> None:
    """Fill the empty folder `target` from a zip or a tar, or save any other file in it as `name`.

    `strip_root` drops a sole top-level folder, unless it is a Python package. A fault of the
    archive raises InvalidInput, and one of the disk OSError. The caller then removes `target`.
    """
    tree = _Tree(target, strip_root)
    with archive.open("rb") as file:
        try:
            if not _unpack_archive(file, tree):
                file.seek(0)
                tree.single_file(_base_name(name), file)
            tree.finish()
        except _CORRUPTION as error:
            raise _corrupt(error) from None
        except OSError as error:
            if error.errno in _BAD_NAME:
                entry = quoted(os.path.basename(error.filename2 or error.filename))
                raise _refusal(f"cannot be unpacked at {entry} ({error.strerror})") from None
            # Decompressors raise OSError without a number, and a wild offset fails to seek.
            if error.errno in (None, errno.EINVAL):
                raise _corrupt(error) from None
            raise


def _refusal(problem: str, cure: str = "make it again without that") -> InvalidInput:
    return InvalidInput(visible(f"the code archive {problem}; {cure}"))


def _corrupt(cause: object) -> InvalidInput:
    detail = shortened(str(cause)) or "it ends early"
    return _refusal(f"is corrupt or truncated ({detail})", "make or download it again")


def _over_limit(limit: str) -> InvalidInput:
    return _refusal(f"passes the limit of {limit}", "leave out what the function does not need")


def _base_name(name: str) -> str:
    base = re.split(r"[/\\]", name)[-1]
    base = "".join(c if c.isprintable() else "_" for c in base)
    # The end is kept, because it has the suffix.
    base = base.encode()[-255:].decode(errors="ignore")
    return "main.py" if base in ("", ".", "..") else base


class _Tree:
    """The target folder. Every write goes through here, and is counted."""

    def __init__(self, root: Path, strip_root: bool) -> None:
        self._root = root
        self._strip_root = strip_root
        self._kinds: dict[Names, Kind] = {(): Kind.FOLDER}
        self._links: dict[Names, str] = {}
        self._entries = 0
        self._bytes = 0

    def folder(self, name: str) -> None:
        self._place(name, Kind.FOLDER)

    def file(self, name: str, source: IO[bytes], mode: int) -> None:
        names = self._place(name, Kind.FILE)
        if names is None:
            return
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(self._path(names), flags, 0o755 if mode & 0o111 else 0o644)
        with open(descriptor, "wb") as out:
            while chunk := source.read(_CHUNK_BYTES):
                self.expect(len(chunk))
                self._bytes += len(chunk)
                out.write(chunk)

    def single_file(self, name: str, source: IO[bytes]) -> None:
        self._strip_root = False
        # A download has no mode, so a program is known by how it begins.
        is_program = source.read(4).startswith((b"#!", b"\x7fELF"))
        source.seek(0)
        self.file(name, source, 0o755 if is_program else 0o644)

    def link(self, name: str, target: str) -> None:
        if not target or "\0" in target or len(target) >= _MAX_LINK_BYTES:
            raise _refusal(f"has the link {quoted(name)}, whose target is not a path")
        names = self._place(name, Kind.LINK)
        if names is not None:
            self._links[names] = target

    def copy(self, name: str, original: str) -> None:
        """A hard link becomes a file of its own."""
        names = _split(original)
        if names in self._links:
            self.link(name, self._links[names])
        elif self._kinds.get(names) == Kind.FILE:
            with open(self._path(names), "rb") as source:
                self.file(name, source, os.fstat(source.fileno()).st_mode)
        else:
            raise _refusal(f"has the hard link {quoted(name)} to no earlier file of its own")

    def expect(self, size_bytes: int) -> None:
        if self._bytes + size_bytes > code_pack.MAX_CODE_BYTES:
            raise _over_limit(f"{code_pack.MAX_CODE_BYTES >> 20} MiB unpacked")

    def finish(self) -> None:
        if self._strip_root:
            self._lift_sole_folder()
        made: list[str] = []
        try:
            for names, target in self._links.items():
                os.symlink(target, self._path(names))
                made.append(self._path(names))
            for names in self._links:
                self._check_link(names)
        except BaseException:
            for path in made:
                os.unlink(path)
            raise

    def _path(self, names: Names | list[str]) -> str:
        return os.path.join(self._root, *names)

    def _count(self) -> None:
        self._entries += 1
        if self._entries > code_pack.MAX_CODE_ENTRIES:
            raise _over_limit(f"{code_pack.MAX_CODE_ENTRIES:,} entries")

    def _place(self, name: str, kind: Kind) -> Names | None:
        """Make way for an entry and say where it goes, or None if it is left out."""
        self._count()
        names = _split(name)
        if self._strip_root and names and _FINDER_LITTER.fullmatch(names[0]):
            return None
        self._make_parents(name, names)
        earlier = self._kinds.get(names)
        if earlier and (earlier == Kind.FOLDER) != (kind == Kind.FOLDER):
            raise _refusal(f"has {quoted(name)} both as a {earlier} and as a {kind}")
        # A later entry replaces an earlier one, which is how tar appends an update.
        if earlier == Kind.FILE:
            os.unlink(self._path(names))
        elif earlier == Kind.LINK:
            del self._links[names]
        elif not earlier and kind == Kind.FOLDER:
            os.mkdir(self._path(names), 0o755)
        self._kinds[names] = kind
        return names

    def _make_parents(self, name: str, names: Names) -> None:
        if self._kinds.get(names[:-1]) == Kind.FOLDER:
            return
        for parent in (names[:length] for length in range(1, len(names))):
            kind = self._kinds.get(parent)
            if kind is None:
                self._count()
                os.mkdir(self._path(parent), 0o755)
                self._kinds[parent] = Kind.FOLDER
            elif kind != Kind.FOLDER:
                through = quoted("/".join(parent))
                raise _refusal(f"would write {quoted(name)} through the {kind} {through}")

    def _lift_sole_folder(self) -> None:
        top = [names for names in self._kinds if len(names) == 1]
        if len(top) != 1 or self._kinds[top[0]] != Kind.FOLDER:
            return
        if (*top[0], "__init__.py") in self._kinds:
            return
        # The folder moves aside first, because it may hold an entry of its own name.
        aside = tempfile.mkdtemp(dir=self._root)
        os.rename(self._path(top[0]), aside)
        for child in os.listdir(aside):
            os.rename(os.path.join(aside, child), self._root / child)
        os.rmdir(aside)
        self._links = {names[1:]: target for names, target in self._links.items()}

    def _check_link(self, link: Names) -> None:
        """Follow a link step by step. It may not leave even to come back: the folder will move."""
        name = quoted("/".join(link))
        here, ahead = list(link[:-1]), [link[-1]]
        for _ in range(_MAX_LINK_STEPS):
            if not ahead:
                return
            step = ahead.pop()
            if step == "/" or (step == ".." and not here):
                raise _refusal(f"has the link {name}, which leads outside the code")
            if step == "..":
                here.pop()
            elif os.path.islink(path := self._path([*here, step])):
                target = os.readlink(path)
                steps = [part for part in target.split("/") if part not in ("", ".")]
                ahead += ["/"] if target.startswith("/") else reversed(steps)
            else:
                here.append(step)
        raise _refusal(f"has the link {name}, which leads into a loop")


def _split(name: str) -> Names:
    names = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in names:
        raise _refusal(f"has the entry {quoted(name)}, which is outside the code")
    if len(names) > code_pack.MAX_CODE_LEVELS:
        raise _over_limit(f"{code_pack.MAX_CODE_LEVELS} levels")
    return names


def _unpack_archive(file: io.BufferedIOBase, tree: _Tree) -> bool:
    """False if the file is no archive."""
    start = file.read(tarfile.BLOCKSIZE)
    # A tar begins with a file's name, which can look like any other format's signature.
    if not _is_tar_header(start):
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            _unpack_zip(cast(IO[bytes], file), tree)
            return True
        for signature, decompressed in _COMPRESSIONS:
            if re.match(signature, start):
                file.seek(0)
                with decompressed(cast(IO[bytes], file)) as stream:
                    return _unpack_tar(stream, tree)
    return _unpack_tar(file, tree)


def _is_tar_header(block: bytes) -> bool:
    if block[257:265] in (b"ustar\x0000", b"ustar  \x00"):
        return True
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


class _TarStream:
    """Bounds what `tarfile` reads, and shows where it stopped: it takes damage for the end."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.header_bytes_left: int | None = _MAX_HEADER_BYTES
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if self.header_bytes_left is not None:
            self.header_bytes_left -= size
            if size < 0 or self.header_bytes_left < 0:
                raise _corrupt("a header is too long")
        self._check(self.tell())
        self.last_read = self._stream.read(size)
        return self.last_read

    def seek(self, offset: int) -> int:
        self._check(offset)
        # Going back makes a decompressor start again, which could be asked for without end.
        if offset < self.tell():
            raise _corrupt("entries overlap")
        return self._stream.seek(offset)

    def tell(self) -> int:
        return self._stream.tell()

    def seekable(self) -> bool:
        return True

    def _check(self, offset: int) -> None:
        if offset > code_pack.MAX_ARCHIVE_BYTES:
            raise _over_limit(f"{code_pack.MAX_CODE_BYTES >> 20} MiB unpacked")


def _unpack_tar(file: io.BufferedIOBase, tree: _Tree) -> bool:
    file.seek(0)
    start = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    stream = _TarStream(file)
    has_entries = _is_tar_header(start)
    if has_entries:
        with tarfile.TarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8") as tar:
            while member := tar.next():
                stream.header_bytes_left = None
                _unpack_member(tar, member, tree)
                member.pax_headers = {}
                stream.header_bytes_left = _MAX_HEADER_BYTES
        if stream.last_read != _END_BLOCK:
            raise _corrupt("a header is damaged or missing")
    # Reading to the end is what makes a decompressor compare its checksum.
    stream.header_bytes_left = None
    only_padding = True
    while chunk := stream.read(_CHUNK_BYTES):
        only_padding = only_padding and not chunk.strip(b"\0")
    if has_entries and not only_padding:
        raise _corrupt("there is data after its end")
    return has_entries or (only_padding and start == _END_BLOCK)


def _unpack_member(tar: tarfile.TarFile, member: tarfile.TarInfo, tree: _Tree) -> None:
    if member.isdir():
        tree.folder(member.name)
    elif member.issym():
        tree.link(member.name, member.linkname)
    elif member.islnk():
        tree.copy(member.name, member.linkname)
    elif member.isreg() and (source := tar.extractfile(member)):
        tree.expect(member.size)
        with source:
            tree.file(member.name, source, member.mode)
    else:
        raise _refusal(f"has {quoted(member.name)}, which is a device or another special file")


def _unpack_zip(file: IO[bytes], tree: _Tree) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name, mode = zip_name(member), member.external_attr >> 16
            if member.flag_bits & 0x1:
                raise _refusal("is encrypted", "make it again without a password")
            if name.endswith("/") or stat.S_ISDIR(mode):
                tree.folder(name)
                continue
            if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFLNK):
                raise _refusal(f"has {quoted(name)}, which is a device or another special file")
            # `zipfile` expands the other methods in memory, without a bound.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise _refusal(f"compresses {quoted(name)} by an unusual method", "use deflate")
            tree.expect(member.file_size)
            with archive.open(member) as source:
                if stat.S_ISLNK(mode):
                    tree.link(name, os.fsdecode(source.read(_MAX_LINK_BYTES)))
                else:
                    tree.file(name, source, mode)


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
