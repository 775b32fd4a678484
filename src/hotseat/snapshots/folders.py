"""Copying and removing whole folders."""

import contextlib
import os
import shutil
import stat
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
    """Remove a folder, also where a tenant has made parts of it read-only. Follows no link."""
    shutil.rmtree(path, ignore_errors=True)
    if not os.path.lexists(path):
        return
    for parent, folders, _ in os.walk(path):
        for folder in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(folder):
                with contextlib.suppress(OSError):
                    os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)
