"""A function's code as a tar whose bytes depend on nothing but names, contents and `x` bits."""

import enum
import errno
import fnmatch
import hashlib
import os
import posixpath
import re
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hotseat.model.errors import InvalidInput
from hotseat.model.text import visible

MAX_CODE_BYTES = 512 * 1024 * 1024
MAX_CODE_ENTRIES = 200_000
# `shutil.rmtree` recurses, so a much deeper tree could be unpacked but never removed.
MAX_CODE_LEVELS = 100
# The longest archive of code within the limits: each entry has headers and padding too.
MAX_ARCHIVE_BYTES = MAX_CODE_BYTES + MAX_CODE_ENTRIES * 2560

_CHUNK_BYTES = 1024 * 1024
_STATE_FILE = "hotseat.db"
# Vim's swap files and its test of whether a folder is writable, backups, and Emacs's locks.
_EDITOR_FILES = (".*.sw[nopx]", "4913", "*~", ".#*")


class Kind(enum.StrEnum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"


class Entry(NamedTuple):
    """One member of the archive. Only a file has times, so what is left out changes no entry."""

    name: str
    kind: Kind
    mode: int
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    inode: int = 0
    # Where a file is read from, or what a link says.
    target: str = ""


def entries(path: Path, exclude: Sequence[str], skip: Sequence[Path]) -> list[Entry]:
    """What `pack` would write, each folder before its contents. An edit makes it compare unequal.

    A pattern of `exclude` without a slash matches a name at any depth, one with a slash matches
    from the root, and one that ends in a slash matches only folders. `skip` lists folders.
    """
    try:
        status = os.stat(path)
        walk = _Walk(path, exclude, skip)
        if stat.S_ISDIR(status.st_mode):
            walk.root(status)
        elif stat.S_ISREG(status.st_mode):
            walk.add(_file_entry(path.name, str(path), status))
        else:
            raise _refusal(path, "is neither a file nor a folder; name one")
    except OSError as error:
        raise _unreadable(error.filename or path, error) from None
    return walk.found


def pack(path: Path, exclude: Sequence[str], skip: Sequence[Path], out: BinaryIO) -> str:
    """Write the code to `out` and return the SHA-256 of what was written, in hexadecimal."""
    digest = hashlib.sha256()
    for chunk in _archive(entries(path, exclude, skip)):
        digest.update(chunk)
        out.write(chunk)
    return digest.hexdigest()


def _archive(members: list[Entry]) -> Iterator[bytes]:
    for entry in members:
        header = tarfile.TarInfo(entry.name)
        header.mode, header.size = entry.mode, entry.size
        if entry.kind == Kind.FOLDER:
            header.type = tarfile.DIRTYPE
        elif entry.kind == Kind.LINK:
            header.type, header.linkname = tarfile.SYMTYPE, entry.target
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        if entry.kind == Kind.FILE:
            yield from _contents(entry)
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _contents(entry: Entry) -> Iterator[bytes]:
    changed = _refusal(entry.target, "changed while being read; try again, or exclude it")
    try:
        # Opening must not wait, should a FIFO have taken the file's place.
        with open(os.open(entry.target, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            left = entry.size
            while left and (chunk := file.read(min(left, _CHUNK_BYTES))):
                left -= len(chunk)
                yield chunk
            if left or _file_entry(entry.name, entry.target, os.fstat(file.fileno())) != entry:
                raise changed
    except FileNotFoundError:
        raise changed from None
    except OSError as error:
        raise _unreadable(entry.target, error) from None


def _file_entry(name: str, source: str, status: os.stat_result) -> Entry:
    mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    times = status.st_mtime_ns, status.st_ctime_ns
    return Entry(name, Kind.FILE, mode, status.st_size, *times, status.st_ino, source)


class _Exclusions:
    def __init__(self, patterns: Sequence[str]) -> None:
        any_name, folder_name = list(_EDITOR_FILES), []
        self._rooted: list[tuple[list[str], bool]] = []
        for pattern in patterns:
            body, folders_only = pattern.rstrip("/"), pattern.endswith("/")
            if "/" in body:
                parts = [part for part in body.split("/") if part not in ("", ".")]
                self._rooted.append((parts, folders_only))
            elif folders_only:
                folder_name.append(body)
            else:
                any_name.append(body)
        self._file_name = re.compile("|".join(map(fnmatch.translate, any_name)))
        self._folder_name = re.compile("|".join(map(fnmatch.translate, any_name + folder_name)))

    def match(self, names: tuple[str, ...], is_folder: bool) -> bool:
        if (self._folder_name if is_folder else self._file_name).match(names[-1]):
            return True
        return any(
            _matches_from_root(parts, names)
            for parts, folders_only in self._rooted
            if is_folder or not folders_only
        )


def _matches_from_root(parts: list[str], names: tuple[str, ...]) -> bool:
    consumed = {0}
    for index, part in enumerate(parts, start=1):
        if part == "**":
            # At the end it means everything inside a folder, but not the folder.
            consumed = set(range(min(consumed) + (index == len(parts)), len(names) + 1))
        else:
            consumed = {
                n + 1 for n in consumed if n < len(names) and fnmatch.fnmatchcase(names[n], part)
            }
        if not consumed:
            return False
    return len(names) in consumed


class _Walk:
    """Paths here are real ones, with links resolved, so they can be compared as text."""

    def __init__(self, path: Path, exclude: Sequence[str], skip: Sequence[Path]) -> None:
        self.found: list[Entry] = []
        self._path = path
        self._root = os.path.realpath(path)
        self._exclusions = _Exclusions(exclude)
        self._skip = {os.path.realpath(folder) for folder in skip}
        self._open_folders: set[tuple[int, int]] = set()
        self._bytes = 0

    def root(self, status: os.stat_result) -> None:
        if self._is_state_folder(self._root):
            raise _refusal(self._path, "is a state folder; keep the code and the state apart")
        self._folder(self._root, (), status)

    def add(self, entry: Entry) -> None:
        self.found.append(entry)
        self._bytes += entry.size
        if self._bytes > MAX_CODE_BYTES:
            limit = f"{MAX_CODE_BYTES >> 20} MiB"
        elif len(self.found) > MAX_CODE_ENTRIES:
            limit = f"{MAX_CODE_ENTRIES:,} entries"
        elif entry.name.count("/") >= MAX_CODE_LEVELS:
            limit = f"{MAX_CODE_LEVELS} levels"
        else:
            return
        cure = "list what the function does not need in code.exclude"
        raise _refusal(self._path, f"passes the limit of {limit} for code at {entry.name}; {cure}")

    def _is_state_folder(self, folder: str) -> bool:
        return folder in self._skip or os.path.isfile(os.path.join(folder, _STATE_FILE))

    def _folder(self, folder: str, names: tuple[str, ...], status: os.stat_result) -> None:
        identity = status.st_dev, status.st_ino
        if identity in self._open_folders:
            problem = "leads back to a folder that holds it, a loop"
            raise _refusal(self._path.joinpath(*names), f"{problem}; remove or exclude the link")
        self._open_folders.add(identity)
        try:
            with os.scandir(folder) as listing:
                children = sorted(listing, key=lambda child: os.fsencode(child.name))
            for child in children:
                self._child(child, (*names, child.name))
        finally:
            self._open_folders.remove(identity)

    def _child(self, child: os.DirEntry[str], names: tuple[str, ...]) -> None:
        is_link = child.is_symlink()
        if self._exclusions.match(names, os.path.isdir(child) if is_link else child.is_dir()):
            return
        if is_link:
            self._link(child.path, names)
            return
        try:
            self._take(child.path, names, child.stat())
        except FileNotFoundError:
            # Removed since the listing, as an editor's temporary files are.
            return

    def _take(self, source: str, names: tuple[str, ...], status: os.stat_result) -> None:
        if stat.S_ISREG(status.st_mode):
            self.add(_file_entry("/".join(names), source, status))
        elif stat.S_ISDIR(status.st_mode) and not self._is_state_folder(source):
            self.add(Entry("/".join(names), Kind.FOLDER, 0o755))
            self._folder(source, names, status)

    def _link(self, link: str, names: tuple[str, ...]) -> None:
        try:
            status = os.stat(link)
        except (FileNotFoundError, NotADirectoryError):
            status = None
        real = Path(os.path.realpath(link))
        if real.is_relative_to(self._root):
            # From the link's place in the archive, which a followed folder makes differ from disk.
            inside = posixpath.join("/", real.relative_to(self._root))
            target = posixpath.relpath(inside, posixpath.join("/", *names[:-1]))
            self.add(Entry("/".join(names), Kind.LINK, 0o755, target=target))
        elif status is None:
            raise _refusal(link, f"is a link to {real}, which does not exist; remove or exclude it")
        elif not any(self._is_state_folder(str(parent)) for parent in self._not_shared(real)):
            self._take(str(real), names, status)

    def _not_shared(self, path: Path) -> list[Path]:
        """The folders above this path that are not above the code too."""
        return [parent for parent in path.parents if not Path(self._root).is_relative_to(parent)]


def _refusal(path: str | Path, problem: str) -> InvalidInput:
    return InvalidInput(visible(f"{path} {problem}"))


def _unreadable(path: str | Path, error: OSError) -> InvalidInput:
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return _refusal(path, "does not exist; check the path")
    if error.errno == errno.ELOOP:
        return _refusal(path, "is a loop of links; remove or exclude it")
    return _refusal(path, f"cannot be read ({error.strerror}); allow reading it, or exclude it")
