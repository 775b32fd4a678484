"""How much memory a jail holds, where no cgroup counts it."""

import contextlib
import os

SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")


def held_bytes(first_pid: int) -> int:
    """Its processes' shares of what no file backs, and its files in memory."""
    root = f"/proc/{first_pid}/root"
    private = mapped = files = 0
    with contextlib.suppress(OSError):
        for folder in SCRATCH:
            usage = os.statvfs(root + folder)
            files += (usage.f_blocks - usage.f_bfree) * usage.f_frsize
        for pid in filter(str.isdecimal, os.listdir(f"{root}/proc")):
            own, shared = _shares(f"{root}/proc/{pid}/smaps_rollup")
            private, mapped = private + own, mapped + shared
    return private + max(mapped, files)  # What is mapped may be those same files.


def _shares(path: str) -> tuple[int, int]:
    with contextlib.suppress(OSError, IndexError), open(path, "rb", buffering=0) as file:
        text = file.read(4096)
        own, shared = (text.split(name)[1].split()[0] for name in (b"Pss_Anon:", b"Pss_Shmem:"))
        return int(own) * 1024, int(shared) * 1024
    return 0, 0
