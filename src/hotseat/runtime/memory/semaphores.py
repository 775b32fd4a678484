"""Makes the locks of `multiprocessing` fit to be saved. tqdm, among others, always holds one.

A semaphore is a mapping of a file that libc has already deleted, and CRIU can read one of those
only with a capability over the whole machine. So it is mapped anew under its lasting name, which is
kept for as long as the lock is. The file is saved with `/dev/shm`.
"""

import _multiprocessing  # type: ignore[import-not-found,unused-ignore]
import contextlib
import ctypes
import mmap
import os
import weakref
from typing import Any

_MAP_FIXED = 0x10

_native: Any = _multiprocessing
_mmap = ctypes.CDLL(None).mmap
_mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long


class _SemLock(_native.SemLock):  # type: ignore[misc,name-defined,unused-ignore]
    _nameless = False

    def __new__(cls, kind: int, value: int, most: int, name: str, unlink: bool) -> "_SemLock":
        self: _SemLock = super().__new__(cls, kind, value, most, name, False)
        path = f"/dev/shm/sem.{name.removeprefix('/')}"
        with contextlib.suppress(OSError), open(path, "r+b") as file:
            access = mmap.PROT_READ | mmap.PROT_WRITE
            _mmap(
                self.handle, mmap.PAGESIZE, access, mmap.MAP_SHARED | _MAP_FIXED, file.fileno(), 0
            )
        if unlink:
            self._nameless = True
            weakref.finalize(self, _remove, name, os.getpid())
        return self

    @property
    def name(self) -> str | None:
        """With one, `multiprocessing` would start a process to watch over it."""
        return None if self._nameless else str(super().name)


def _remove(name: str, maker: int) -> None:
    if os.getpid() == maker:
        with contextlib.suppress(OSError):
            _native.sem_unlink(name)


def keep_named() -> None:
    """For this process and its forks."""
    _native.SemLock = _SemLock
