"""A tar that arrives as a stream, and that anyone may have made, into layers."""

import contextlib
import errno
import os
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, NamedTuple, cast

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted, shortened, visible
from hotseat.snapshots.folders import remove_tree
from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace import limits
from hotseat.snapshots.workspace.descent import OPEN_FOLDER
from hotseat.snapshots.workspace.saving import save
from hotseat.snapshots.workspace.worker import Worker

_PIECE_BYTES = 1024 * 1024
# `tarfile` holds a member's headers in memory, with the map of a sparse file among them.
_MAX_HEADER_BYTES = 16 * 1024 * 1024
_TOP_NAMES = 10
_MALFORMED = (tarfile.TarError, ArithmeticError, IndexError, RecursionError, ValueError)
_MISPLACED = (errno.EEXIST, errno.EISDIR, errno.ELOOP, errno.ENOTDIR, errno.ENOENT, errno.EPERM)
_UNHOLDABLE = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EFBIG)

Names = tuple[str, ...]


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
        stream = _Stream(lambda: worker.start(read).result())
        try:
            _Unpacking(stream, folder / "workspace", max_bytes, worker.check).run()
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


class _Stream:
    """A file for `tarfile` that only goes forward, and reads no more than `allowance`."""

    def __init__(self, next_piece: Callable[[], bytes]) -> None:
        self.allowance = _MAX_HEADER_BYTES
        self.last_read = b""
        self._next_piece = next_piece
        self._buffer = bytearray()
        self._offset = 0

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowance:
            raise _damaged("a header, or the padding at its end, is too long")
        while len(self._buffer) < size and (piece := self._next_piece()):
            self._buffer += piece
        self.last_read = bytes(self._buffer[:size])
        del self._buffer[:size]
        self.allowance -= len(self.last_read)
        self._offset += len(self.last_read)
        return self.last_read

    def seek(self, offset: int) -> None:
        self.read(offset - self._offset)

    def tell(self) -> int:
        return self._offset


class _Unpacking:
    """Reaches each entry by folder descriptors, so that nothing is written through a link."""

    def __init__(
        self, stream: _Stream, root: Path, max_bytes: int, check: Callable[[], None]
    ) -> None:
        self._stream = stream
        self._root = root
        self._max_bytes = max_bytes
        self._check = check
        self._bytes = self._entries = 0
        # Set last, because filling a folder changes its time and its mode may forbid that.
        self._folders: dict[Names, tuple[int, int]] = {}

    def run(self) -> None:
        stream = self._stream
        with tarfile.TarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8") as tar:
            while member := tar.next():
                self._check()
                self._add(member)
                # Else it remembers every member, and every global header.
                vars(tar).update(members=[], pax_headers={})
                stream.allowance = _MAX_HEADER_BYTES
        # `tarfile` takes a damaged or missing header for the end.
        if stream.last_read != bytes(tarfile.BLOCKSIZE):
            raise _damaged("a header is damaged, or its end is missing")
        while piece := stream.read(_PIECE_BYTES):
            if piece.strip(b"\0"):
                raise _damaged("there is data after its end")
        for names, (mode, mtime_ns) in sorted(self._folders.items(), reverse=True):
            with self._opened(names) as folder:
                os.utime(folder, ns=(mtime_ns, mtime_ns))
                os.fchmod(folder, mode)

    def _add(self, member: tarfile.TarInfo) -> None:
        names = _split(member.name)
        mtime_ns = int(Decimal(member.pax_headers.get("mtime", member.mtime)).scaleb(9))
        if not names:
            if member.isdir():
                return
            raise _refusal(member.name, "has no name")
        self._count()
        try:
            with self._opened(names[:-1]) as parent:
                if member.isdir():
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(names[-1], 0o700, dir_fd=parent)
                    os.close(os.open(names[-1], OPEN_FOLDER, dir_fd=parent))
                    self._folders[names] = member.mode & 0o7777, mtime_ns
                elif not (member.islnk() and _split(member.linkname) == names):
                    self._create(member, names[-1], parent, mtime_ns)
        except OSError as error:
            if error.errno in _MISPLACED:
                problem = "lies behind a link or a file, replaces a folder, or links to no file"
                raise _refusal(member.name, problem) from None
            if error.errno in _UNHOLDABLE:
                raise _refusal(member.name, f"cannot be made ({error.strerror})") from None
            raise

    def _create(self, member: tarfile.TarInfo, name: str, parent: int, mtime_ns: int) -> None:
        # A later entry replaces an earlier one, which is how tar appends an update.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=parent)
        if member.islnk():
            *folders, original = _split(member.linkname)
            with self._opened(tuple(folders)) as source:
                os.link(original, name, src_dir_fd=source, dst_dir_fd=parent, follow_symlinks=False)
            return
        if member.issym():
            os.symlink(member.linkname, name, dir_fd=parent)
        elif member.isfifo():
            os.mkfifo(name, dir_fd=parent)
            os.chmod(name, member.mode & 0o777, dir_fd=parent)
        elif member.isreg():
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(name, flags, 0o600, dir_fd=parent), "wb") as file:
                self._fill(file, member)
                os.fchmod(file.fileno(), member.mode & 0o777)
        else:
            raise _refusal(member.name, "is a device or another special file")
        os.utime(name, ns=(mtime_ns, mtime_ns), dir_fd=parent, follow_symlinks=False)

    def _fill(self, file: IO[bytes], member: tarfile.TarInfo) -> None:
        ranges = cast(list[tuple[int, int]] | None, member.sparse) or [(0, member.size)]
        self._stream.seek(member.offset_data)
        for offset, length in ranges:
            if min(offset, length) < 0 or offset + length > member.size:
                raise _damaged("a sparse file's map is wrong")
            self._bytes += length
            limits.check_bytes(self._bytes, self._max_bytes)
            file.seek(offset)
            self._stream.allowance += length
            while length:
                piece = self._stream.read(min(length, _PIECE_BYTES))
                if not piece:
                    raise _damaged("it ends early")
                length -= file.write(piece)
        file.truncate(member.size)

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
    names = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in names:
        raise _refusal(name, "is outside the workspace")
    limits.check_levels(len(names) - 1)
    return names
