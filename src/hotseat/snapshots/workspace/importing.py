"""A tar that arrives as a stream, and that anyone may have made, into layers."""

import contextlib
import errno
import os
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, NamedTuple

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted, shortened, visible
from hotseat.snapshots import tar_walk
from hotseat.snapshots.folders import remove_tree
from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.tar_walk import Member, Names
from hotseat.snapshots.workspace import limits
from hotseat.snapshots.workspace.descent import OPEN_FOLDER, Descent
from hotseat.snapshots.workspace.saving import save
from hotseat.snapshots.workspace.worker import Worker

# Of one member, with the map of a sparse file.
_MAX_HEADER_BYTES = 16 * 1024 * 1024
_TOP_NAMES = 10
_MALFORMED = (tar_walk.DamagedTar, ArithmeticError, ValueError)
_MISPLACED = (errno.EEXIST, errno.EISDIR, errno.ELOOP, errno.ENOTDIR, errno.ENOENT, errno.EPERM)
_UNHOLDABLE = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EFBIG)


class Taken(NamedTuple):
    """`top` has the first few names at the top of the workspace."""

    layers: tuple[Layer, ...]
    workspace_bytes: int
    files: int
    top: Names


async def import_tar(
    read: Callable[[], Awaitable[bytes]], blobs: Blobs, *, max_bytes: int
) -> Taken:
    """Push the tar that `read` gives piece by piece, once all of it has come. Its files wait in
    the system's temporary folder. Raises InvalidInput, WorkspaceError or SnapshotUnavailable."""

    def unpack() -> tuple[Path, Names]:
        folder = Path(tempfile.mkdtemp(prefix="hotseat-import-"))
        worker.cleanup.callback(remove_tree, folder)
        for name in ("workspace", "scratch"):
            (folder / name).mkdir()
        members = tar_walk.members(lambda: worker.start(read).result(), _MAX_HEADER_BYTES)
        try:
            _Unpacking(folder / "workspace", max_bytes, worker.check).run(members)
        except _MALFORMED as error:
            raise _damaged(str(error)) from None
        return folder, tuple(map(visible, sorted(os.listdir(folder / "workspace"))[:_TOP_NAMES]))

    try:
        async with Worker("imported") as worker:
            folder, top = await worker.run(unpack)
            workspace, scratch = folder / "workspace", folder / "scratch"
            saved = await save(workspace, blobs, previous=(), scratch=scratch, max_bytes=max_bytes)
    except limits.WorkspaceTooLarge as error:
        raise InvalidInput(str(error)) from None
    return Taken(saved.layers, saved.workspace_bytes, saved.files, top)


def _damaged(cause: str) -> InvalidInput:
    return InvalidInput(
        f"the archive is not a whole tar ({visible(shortened(cause))}); make it again"
    )


def _refusal(name: str, problem: str) -> InvalidInput:
    return InvalidInput(f"the archive's entry {quoted(name)} {problem}; make it again without that")


class _Unpacking:
    """Reaches each entry by folder descriptors, so that nothing is written through a link."""

    def __init__(self, root: Path, max_bytes: int, check: Callable[[], None]) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._check = check
        self._bytes = self._entries = 0
        # Modes and times, by inode: the paths of a deep tree would not fit in memory.
        self._folders: dict[int, tuple[int, int]] = {}

    def run(self, members: Iterator[Member]) -> None:
        for member in members:
            self._check()
            self._add(member)
        self._finish_folders()

    def _finish_folders(self) -> None:
        """Last, because filling a folder changes its time and its mode may forbid that."""
        with Descent(os.open(self._root, OPEN_FOLDER)) as descent:
            ahead = [_folders_in(descent.folder)]
            while ahead[-1] or descent.depth:
                self._check()
                if ahead[-1]:
                    descent.enter(ahead[-1].pop())
                    ahead.append(_folders_in(descent.folder))
                    continue
                ahead.pop()
                folder = descent.leave()
                try:
                    if given := self._folders.get(os.fstat(folder).st_ino):
                        mode, mtime_ns = given
                        os.utime(folder, ns=(mtime_ns, mtime_ns))
                        os.fchmod(folder, mode)
                finally:
                    os.close(folder)

    def _add(self, member: Member) -> None:
        header = member.header
        names, mtime_ns = _split(header.name), _mtime_ns(header)
        if not names:
            if header.isdir():
                return
            raise _refusal(header.name, "has no name")
        self._count()
        try:
            with self._opened(names[:-1]) as parent:
                if header.isdir():
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(names[-1], 0o700, dir_fd=parent)
                    os.close(os.open(names[-1], OPEN_FOLDER, dir_fd=parent))
                    inode = os.lstat(names[-1], dir_fd=parent).st_ino
                    self._folders[inode] = header.mode & 0o7777, mtime_ns
                elif not (header.islnk() and _split(header.linkname) == names):
                    self._create(member, names[-1], parent, mtime_ns)
        except OSError as error:
            if error.errno in _MISPLACED:
                problem = "lies behind a link or a file, replaces a folder, or links to no file"
                raise _refusal(header.name, problem) from None
            if error.errno in _UNHOLDABLE:
                raise _refusal(header.name, f"cannot be made ({error.strerror})") from None
            raise

    def _create(self, member: Member, name: str, parent: int, mtime_ns: int) -> None:
        header = member.header
        # A later entry replaces an earlier one, which is how tar appends an update.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        if header.islnk():
            *folders, original = _split(header.linkname)
            with self._opened(tuple(folders)) as source:
                os.link(original, name, src_dir_fd=source, dst_dir_fd=parent, follow_symlinks=False)
            return
        if header.issym():
            os.symlink(header.linkname, name, dir_fd=parent)
        elif header.isfifo():
            os.mkfifo(name, dir_fd=parent)
            os.chmod(name, header.mode & 0o777, dir_fd=parent)
        elif header.isreg():
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(name, flags, 0o600, dir_fd=parent), "wb") as file:
                self._fill(file, member)
                os.fchmod(file.fileno(), header.mode & 0o777)
        else:
            raise _refusal(header.name, "is a device or another special file")
        os.utime(name, ns=(mtime_ns, mtime_ns), dir_fd=parent, follow_symlinks=False)

    def _fill(self, file: IO[bytes], member: Member) -> None:
        self._bytes += member.data_bytes
        limits.check_bytes(self._bytes, self._max_bytes)
        for offset, piece in member.pieces:
            file.seek(offset)
            file.write(piece)
        file.truncate(member.header.size)

    def _count(self) -> None:
        self._entries += 1
        limits.check_files(self._entries)

    @contextlib.contextmanager
    def _opened(self, names: Names) -> Iterator[int]:
        folder = os.open(self._root, OPEN_FOLDER)
        try:
            for name in names:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, 0o755, dir_fd=folder)
                    self._count()
                parent, folder = folder, os.open(name, OPEN_FOLDER, dir_fd=folder)
                os.close(parent)
            yield folder
        finally:
            os.close(folder)


def _split(name: str) -> Names:
    names = tar_walk.names_of(name)
    if names is None:
        raise _refusal(name, "is outside the workspace")
    limits.check_levels(len(names) - 1)
    return names


def _mtime_ns(header: tarfile.TarInfo) -> int:
    seconds = Decimal(header.pax_headers.get("mtime", header.mtime))
    # Spelling out 1e999999 as an integer would take minutes.
    if not (seconds.is_finite() and seconds.copy_abs() < 1 << 63):
        raise _refusal(header.name, "has an impossible time")
    return int(seconds.scaleb(9))


def _folders_in(folder: int) -> list[bytes]:
    with os.scandir(folder) as entries:
        return [os.fsencode(e.name) for e in entries if e.is_dir(follow_symlinks=False)]
