"""Reads a hostile tree in the order of a snapshot's entries, and follows no link."""

import contextlib
import errno
import os
import stat
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Self

from hotseat.model.text import visible
from hotseat.snapshots.folders import change_mode
from hotseat.snapshots.workspace import limits
from hotseat.snapshots.workspace.descent import OPEN_FOLDER, Descent
from hotseat.snapshots.workspace.format import (
    FIFO,
    FILE,
    FILE_MODES,
    FOLDER,
    HARD_LINK,
    SYMLINK,
    Entry,
)
from hotseat.snapshots.workspace.limits import WorkspaceChanged, WorkspaceError
from hotseat.snapshots.workspace.listing import Listings
from hotseat.snapshots.workspace.table import Table
from hotseat.snapshots.workspace.worker import Worker

# The file may have become a FIFO since it was listed.
_OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# What an entry that is gone, or is now of another kind, answers.
_REPLACED = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.ENXIO, errno.EINVAL)
_ENTER = stat.S_IRUSR | stat.S_IXUSR
_INODE = struct.Struct("<QQ")
_SHOWN_PATH_CHARS = 200


class Walk:
    """One pass. What its owner made unreadable is opened up for as long as it takes to read."""

    def __init__(
        self, worker: Worker, workspace: Path, leave_out: Collection[str], scratch: Path
    ) -> None:
        self._worker = worker
        self._code_links = {os.fsencode(name) for name in leave_out}
        self._listings = Listings(worker, scratch, len(self._code_links))
        self._inodes = Table(_INODE.size, limits.MAX_FILES)
        self._files = 0
        # For the root and each folder entered: its name, and the mode to give it back, if any.
        self._entered = [(b"", _unlock(os.fsencode(workspace), None, os.lstat(workspace)))]
        self._descent = Descent(os.open(workspace, OPEN_FOLDER))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._descent, contextlib.suppress(OSError, WorkspaceChanged):
            self._listings.close()
            while self._descent.depth:
                self._leave()
            _lock(self._descent.folder, self._entered[0][1])

    @property
    def folder(self) -> int:
        return self._descent.folder

    def __iter__(self) -> Iterator[tuple[Entry, os.stat_result]]:
        descent, name, count = self._descent, b"", 0
        try:
            listings = [self._listings.names(descent.folder)]
            while listings:
                for name in listings[-1]:
                    self._worker.check()
                    status = os.lstat(name, dir_fd=descent.folder)
                    if (entry := self._entry(name, status)) is None:
                        continue
                    count += 1
                    yield entry, status
                    if entry.kind == FOLDER:
                        limits.check_levels(descent.depth + 1)
                        mode = _unlock(name, descent.folder, status)
                        descent.enter(name)
                        self._entered.append((name, mode))
                        name = b""
                        listings.append(self._listings.names(descent.folder))
                        break
                else:
                    listings.pop()
                    if listings:
                        self._leave()
        except OSError as error:
            raise self._failure(name, error) from error
        limits.check_files(count)

    def open(self, name: bytes, status: os.stat_result) -> int:
        """Open the file that was just yielded. The caller closes it."""
        try:
            try:
                file = os.open(name, _OPEN_FILE, dir_fd=self._descent.folder)
            except PermissionError:
                file = self._open_unreadable(name, stat.S_IMODE(status.st_mode))
        except OSError as error:
            raise self._failure(name, error) from error
        opened = os.fstat(file)
        if opened.st_ino != status.st_ino or not stat.S_ISREG(opened.st_mode):
            os.close(file)
            raise WorkspaceChanged
        return file

    def _open_unreadable(self, name: bytes, mode: int) -> int:
        change_mode(name, mode | stat.S_IRUSR, self.folder)
        try:
            return os.open(name, _OPEN_FILE, dir_fd=self.folder)
        finally:
            change_mode(name, mode, self.folder)

    def _entry(self, name: bytes, status: os.stat_result) -> Entry | None:
        depth, mode, mtime_ns = self._descent.depth, status.st_mode, status.st_mtime_ns
        if stat.S_ISREG(mode):
            if status.st_nlink > 1:
                inode = _INODE.pack(status.st_dev, status.st_ino)
                if (original := self._inodes.get(inode)) is not None:
                    return Entry(HARD_LINK, depth, name, 0, 0, original)
                self._inodes.put(inode, self._files)
            self._files += 1
            return Entry(FILE, depth, name, mode & FILE_MODES, mtime_ns, status.st_size)
        if stat.S_ISDIR(mode):
            return Entry(FOLDER, depth, name, stat.S_IMODE(mode), mtime_ns)
        if stat.S_ISLNK(mode):
            target = os.readlink(name, dir_fd=self.folder)
            if not depth and name in self._code_links and target == b"../code/" + name:
                return None
            return Entry(SYMLINK, depth, name, 0, mtime_ns, 0, target)
        if stat.S_ISFIFO(mode):
            return Entry(FIFO, depth, name, mode & FILE_MODES, mtime_ns)
        return None

    def _leave(self) -> None:
        left = self._descent.leave()
        try:
            _lock(left, self._entered.pop()[1])
        finally:
            os.close(left)

    def _failure(self, name: bytes, error: OSError) -> WorkspaceError:
        if error.errno in _REPLACED:
            return WorkspaceChanged()
        path = os.fsdecode(os.path.join(*(folder for folder, _ in self._entered), name))
        shown = visible(path[-_SHOWN_PATH_CHARS:] or ".")
        cure = "; make it readable, or delete it" if isinstance(error, PermissionError) else ""
        return WorkspaceError(f'the workspace cannot be saved at "{shown}": {error.strerror}{cure}')


def _unlock(name: bytes, parent: int | None, status: os.stat_result) -> int | None:
    """Let a folder's owner in. Gives the mode that it had, if that was changed."""
    if status.st_mode & _ENTER == _ENTER or not stat.S_ISDIR(status.st_mode):
        return None
    if os.access(name, os.R_OK | os.X_OK, dir_fd=parent, effective_ids=True):
        return None
    change_mode(name, stat.S_IMODE(status.st_mode) | _ENTER, parent)
    return stat.S_IMODE(status.st_mode)


def _lock(folder: int, mode: int | None) -> None:
    # A mode that the tenant has set meanwhile stays.
    if mode is not None and stat.S_IMODE(os.fstat(folder).st_mode) == mode | _ENTER:
        os.fchmod(folder, mode)
