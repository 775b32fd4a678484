"""A folder to write into, with neighbours that must not change."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

from hotseat.snapshots.folders import remove_tree

# Deeper than an input of the fuzzer's is likely to climb, should a guard against `..` fail.
_WAY_IN = "a/a/a/a"


@contextlib.contextmanager
def fenced():
    """An empty folder. Beside it are a file named `victim` and the system's temporary folder."""
    root, usual = Path(tempfile.mkdtemp(prefix="hotseat-fuzz-")), tempfile.tempdir
    outside = root / _WAY_IN
    try:
        for name in ("inside", "tmp"):
            (outside / name).mkdir(parents=True)
        (outside / "victim").write_bytes(b"mine")
        tempfile.tempdir = str(outside / "tmp")
        before = _surroundings(root)
        yield outside / "inside"
        assert _surroundings(root) == before
    finally:
        tempfile.tempdir = usual
        remove_tree(root)


def _surroundings(folder):
    found = {}
    for entry in os.scandir(folder):
        status = entry.stat(follow_symlinks=False)
        if not stat.S_ISDIR(status.st_mode):
            found[entry.name] = (status.st_mode, status.st_nlink, status.st_mtime_ns)
        elif entry.name != "inside":
            found[entry.name] = (status.st_mode, _surroundings(entry.path))
    return found, len(os.listdir("/dev/fd"))
