"""Writing files so that a power cut leaves the old content or the new. Every call blocks."""

import contextlib
import fcntl
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

_LOCK_SECONDS = 30
_LOCK_POLL_SECONDS = 0.002


@contextlib.contextmanager
def staged(folder: Path, pieces: Iterable[bytes]) -> Iterator[Path]:
    """A file that is on the disk, to be renamed. It is removed if it was not."""
    path = folder / f".{secrets.token_hex(8)}"
    try:
        with path.open("xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        yield path
    finally:
        path.unlink(missing_ok=True)


def write_file(path: Path, data: bytes, staging: Path | None = None) -> None:
    with staged(staging or path.parent, [data]) as file:
        file.rename(path)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    with _opened(path) as folder:
        os.fsync(folder)


def make_folders(root: Path, path: Path) -> None:
    """Make a folder somewhere under `root`, which is itself never made."""
    for part in path.relative_to(root).parts:
        (root / part).mkdir(mode=0o700, exist_ok=True)
        # Also if it was there: whoever made it may not have got this far.
        sync_folder(root)
        root /= part


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes other threads and processes from a folder. A killed holder leaves no lock."""
    deadline = time.monotonic() + _LOCK_SECONDS
    with _opened(path) as folder:
        while True:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process keeps {path} locked") from None
                time.sleep(_LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            # Closing is not enough while a child that is being started shares the descriptor.
            fcntl.flock(folder, fcntl.LOCK_UN)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
