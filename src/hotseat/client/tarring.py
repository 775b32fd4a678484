"""Files of this machine as a stream of tar, as they were at one instant."""

import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.text import quoted

PIECE_BYTES = 1024 * 1024
END = bytes(2 * tarfile.BLOCKSIZE)

# What SQLite keeps beside a database. It makes `-shm` again, and even readers change that.
_LOGS = ("-wal", "-journal")
_SHARED_MEMORY = "-shm"


def header(
    name: str, kind: bytes, mode: int, mtime_ns: int, size: int = 0, target: str = ""
) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size, member.linkname = kind, mode & 0o7777, size, target
    seconds, nanoseconds = divmod(abs(mtime_ns), 1_000_000_000)
    member.pax_headers = {"mtime": f"{'-' * (mtime_ns < 0)}{seconds}.{nanoseconds:09}"}
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def contents(file: IO[bytes], size: int) -> Iterator[bytes]:
    """Raises EOFError if the file is shorter."""
    left = size
    while left:
        piece = file.read(min(left, PIECE_BYTES))
        if not piece:
            raise EOFError("it ends early")
        left -= len(piece)
        yield piece
    yield bytes(-size % tarfile.BLOCKSIZE)


class Files:
    """Surveyed when added. `tar` fails before its end if one has changed since."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._entries: list[tuple[str, str, os.stat_result]] = []

    @property
    def size_bytes(self) -> int:
        return sum(s.st_size for _, _, s in self._entries if stat.S_ISREG(s.st_mode))

    def add_file(self, path: Path, name: str) -> None:
        """With its log, which holds a SQLite database's newest commits."""
        real = os.path.realpath(path)
        self._entries.append((real, name, os.stat(real)))
        for suffix in _LOGS:
            if os.path.isfile(real + suffix):
                self._entries.append((real + suffix, name + suffix, os.stat(real + suffix)))

    def add_folder(self, root: Path, skip: Path) -> None:
        """Its entries, without the folder `skip`."""
        real, skipped = os.path.realpath(root), os.path.realpath(skip)
        ahead = [(real, "")]
        while ahead:
            folder, prefix = ahead.pop()
            names = set(os.listdir(folder))
            for name in sorted(names):
                path, database = os.path.join(folder, name), name.removesuffix(_SHARED_MEMORY)
                if path == skipped or (database != name and {database, f"{database}-wal"} <= names):
                    continue
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode):
                    ahead.append((path, f"{prefix}{name}/"))
                elif stat.S_ISLNK(status.st_mode):
                    self._check_link(path, prefix + name, real)
                elif not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
                    self._warn(f"{quoted(prefix + name)} is a socket or a device, and is left out")
                    continue
                self._entries.append((path, prefix + name, status))

    def _check_link(self, path: str, name: str, root: str) -> None:
        inside = Path(os.path.realpath(path)).is_relative_to(root)
        if not inside or os.path.isabs(os.readlink(path)):
            self._warn(f"{quoted(name)} stays a link, to a place that the seat will not have")

    def tar(self) -> Iterator[bytes]:
        originals: dict[tuple[int, int], str] = {}
        for path, name, status in self._entries:
            mode, mtime_ns, inode = status.st_mode, status.st_mtime_ns, _inode(status)
            if stat.S_ISLNK(mode):
                yield header(name, tarfile.SYMTYPE, mode, mtime_ns, target=os.readlink(path))
            elif not stat.S_ISREG(mode):
                kind = tarfile.DIRTYPE if stat.S_ISDIR(mode) else tarfile.FIFOTYPE
                yield header(name, kind, mode, mtime_ns)
            elif status.st_nlink > 1 and originals.setdefault(inode, name) != name:
                yield header(name, tarfile.LNKTYPE, mode, mtime_ns, target=originals[inode])
            else:
                yield from _file(path, name, status)
        for path, name, status in self._entries:
            if not os.path.lexists(path) or _version(os.lstat(path)) != _version(status):
                raise _changed(name)
        yield END


def _file(path: str, name: str, status: os.stat_result) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            yield header(name, tarfile.REGTYPE, status.st_mode, status.st_mtime_ns, status.st_size)
            yield from contents(file, status.st_size)
    except (EOFError, FileNotFoundError):
        raise _changed(name) from None
    except OSError as error:
        raise InvalidInput(f"{quoted(path)}: {error.strerror}") from None


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _version(status: os.stat_result) -> tuple[int, ...]:
    return *_inode(status), status.st_size, status.st_mtime_ns


def _changed(name: str) -> HotseatError:
    return HotseatError(
        f"{quoted(name)} changed while it was read, so nothing was imported; "
        "stop what writes to it, or import a backup"
    )
