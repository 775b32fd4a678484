"""Copying and removing whole folders."""

import contextlib
import errno
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path


def copy_tree(source: str, target: str) -> None:
    """Copy a trusted folder's entries into an existing one. No file is shared between the two."""
    with os.scandir(source) as entries:
        for entry in entries:
            path = os.path.join(target, entry.name)
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), path)
            elif entry.is_dir():
                os.mkdir(path)
                copy_tree(entry.path, path)
            else:
                _copy_file(entry.path, path)


def _copy_file(source: str, target: str) -> None:
    with open(source, "rb", buffering=0) as reader:
        status = os.fstat(reader.fileno())
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(target, flags, stat.S_IMODE(status.st_mode)), "wb") as writer:
            # This shares blocks until written, on file systems that can.
            with contextlib.suppress(AttributeError, OSError):
                while os.copy_file_range(reader.fileno(), writer.fileno(), 1 << 30):
                    pass
            shutil.copyfileobj(reader, writer)


def remove_tree(path: Path) -> None:
    """Remove what can be of a folder that a tenant may have made read-only, or deeper than any
    stack or path. Follows no link."""
    with contextlib.suppress(OSError):
        if not _unlock(path, None):
            path.unlink()
            return
        with _opened(path, None) as root:
            empty_folder(root)
        path.rmdir()


def empty_folder(root: int) -> None:
    """As `remove_tree`, for the entries of an open folder."""
    names = os.listdir(root)
    while names:
        with contextlib.suppress(OSError):
            _dissolve(names.pop(), root, names)


def change_mode(name: str | bytes | Path, mode: int, parent: int | None) -> None:
    """Never changes what a link leads to, even one that has just taken the entry's place."""
    if sys.platform != "linux":
        os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
        return
    entry = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if stat.S_ISLNK(os.fstat(entry).st_mode):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)
        os.chmod(f"/proc/self/fd/{entry}", mode)
    finally:
        os.close(entry)


def _dissolve(name: str, root: int, names: list[str]) -> None:
    """Remove one entry of the root. Its own folders move up into the root, and join `names`."""
    if not _unlock(name, root):
        os.unlink(name, dir_fd=root)
        return
    with _opened(name, root) as folder:
        for entry in os.listdir(folder):
            with contextlib.suppress(OSError):
                if _unlock(entry, folder):
                    os.rename(entry, moved := uuid.uuid4().hex, src_dir_fd=folder, dst_dir_fd=root)
                    names.append(moved)
                else:
                    os.unlink(entry, dir_fd=folder)
    os.rmdir(name, dir_fd=root)


def _unlock(name: str | Path, parent: int | None) -> bool:
    """Whether this is a folder. If so, its owner may now do anything in it."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
        change_mode(name, stat.S_IRWXU, parent)
    return stat.S_ISDIR(mode)


@contextlib.contextmanager
def _opened(name: str | Path, parent: int | None) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
