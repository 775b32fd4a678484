"""When a file's status proves that its contents are those that were read.

A stamp stands for an inode and its ctime, which no tenant can set. It is given only if every later
write must move that ctime. Two kinds do not: a write in the same tick of the clock, and a write
to a mapped page that is already dirty.
"""

import contextlib
import fcntl
import os
import signal
import sys
import time
from pathlib import Path

NO_STAMP = 0

_SECOND_NS = 1_000_000_000
# The clock that stamps files lags by up to 10 ms.
_TICK_NS = 20_000_000
# These note the first write to a clean mapped page. tmpfs, for one, does not.
_NOTING = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "overlay")


def stamp_of(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_ctime_ns)) or 1


def has_aged(ctime_ns: int, now_ns: int) -> bool:
    return now_ns - ctime_ns > (_TICK_NS if ctime_ns % _SECOND_NS else 2 * _SECOND_NS)


class Stamper:
    """Made before the statuses that it stamps are taken."""

    def __init__(self, folder: int) -> None:
        kind = _file_system(folder)
        self.is_possible = kind in _NOTING
        # An overlay's lease does not see a mapping of the file beneath it.
        self._has_leases = kind != "overlay"
        self._began_ns = time.time_ns()

    def stamp(
        self, file: int, status: os.stat_result, *, may_flush: bool = False, brief: bool = False
    ) -> int:
        """Called before the file is read. If `brief`, writers wait until it is closed."""
        if not self.is_possible or not has_aged(status.st_ctime_ns, self._began_ns):
            return NO_STAMP
        if self._has_leases and _has_no_writer(file, brief):
            return stamp_of(status)
        if may_flush:
            # This leaves every mapped page clean.
            with contextlib.suppress(OSError):
                os.fsync(file)
                return stamp_of(status)
        return NO_STAMP


def _has_no_writer(file: int, keep_lease: bool) -> bool:
    """Only a file that nobody has open or mapped for writing can be leased, by its owner."""
    if sys.platform != "linux":
        return False
    try:
        # A writer that came during the lease would end this process with SIGIO.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        if not keep_lease:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError:
        return False
    return True


def _file_system(folder: int) -> str | None:
    with contextlib.suppress(OSError, IndexError):
        mount = Path(f"/proc/self/fdinfo/{folder}").read_bytes().split(b"mnt_id:")[1].split()[0]
        with open("/proc/self/mountinfo", "rb") as mounts:
            for line in mounts:
                if line.startswith(mount + b" "):
                    return os.fsdecode(line.split(b" - ")[1].split()[0])
    return None
