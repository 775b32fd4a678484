"""A jail's own cgroups, of version 2 or 1. Its folder has a note of them, for their removal."""

import contextlib
import errno
import os
import time
from pathlib import Path

from hotseat.backends.local.jail.plan import Limits
from hotseat.wire.control import InstanceFolder

_PERIOD_MICROSECONDS = 100_000
_LEAST_QUOTA_MICROSECONDS = 1000
_MAX_TASKS = 4096
_EMPTYING_SECONDS = 2
_VERSION_1_FILES = {
    "cpu": "cpu.cfs_quota_us",
    "memory": "memory.limit_in_bytes",
    "pids": "pids.max",
}


def controllers(parent: str) -> set[str]:
    """Those that a new cgroup in this one would have. Empty unless this user can make one."""
    if not (os.access(parent, os.W_OK) and os.access(f"{parent}/cgroup.procs", os.W_OK)):
        return set()
    with contextlib.suppress(OSError):
        return set(Path(parent, "cgroup.subtree_control").read_text().split())
    return {name for name, file in _VERSION_1_FILES.items() if Path(parent, file).exists()}


class Cgroups:
    def __init__(self, limits: Limits, folder: InstanceFolder) -> None:
        self._limits = limits
        self._folder = folder
        name = f"hotseat-{os.path.basename(folder.root)}"
        self._own = {Path(parent, name): controllers(parent) for parent in limits["cgroups"]}
        self.limit_memory = any("memory" in names for names in self._own.values())

    def confine(self, pid: int) -> None:
        """Before that process has started another. Raises OSError."""
        if self._own:
            _note(self._folder).write_text("\n".join(map(str, self._own)))
        for cgroup, names in self._own.items():
            cgroup.mkdir()
            for file, value in self._settings(names, cgroup).items():
                if "sw" not in file or (cgroup / file).exists():  # A kernel may count no swap.
                    (cgroup / file).write_text(str(value))
            (cgroup / "cgroup.procs").write_text(str(pid))

    def ran_out_of_memory(self) -> bool:
        for cgroup in self._own:
            for file in ("memory.events", "memory.oom_control"):
                with contextlib.suppress(OSError, IndexError):
                    return (cgroup / file).read_text().split("oom_kill ")[1].split()[0] != "0"
        return False

    def _settings(self, names: set[str], cgroup: Path) -> dict[str, object]:
        unified = (cgroup.parent / "cgroup.subtree_control").exists()
        settings: dict[str, object] = {"pids.max": _MAX_TASKS} if "pids" in names else {}
        if "memory" in names and (size := self._limits["memory_bytes"]):
            if unified:
                settings |= {"memory.max": size, "memory.swap.max": 0}
            else:
                settings |= {"memory.limit_in_bytes": size, "memory.memsw.limit_in_bytes": size}
        if "cpu" in names and (cores := self._limits["cpu_cores"]):
            quota = max(_LEAST_QUOTA_MICROSECONDS, round(cores * _PERIOD_MICROSECONDS))
            if unified:
                settings["cpu.max"] = f"{quota} {_PERIOD_MICROSECONDS}"
            else:
                settings |= {"cpu.cfs_period_us": _PERIOD_MICROSECONDS, "cpu.cfs_quota_us": quota}
        return settings


def remove(folder: InstanceFolder) -> None:
    """Those of a jail that has ended, or is ending. It blocks."""
    deadline = time.monotonic() + _EMPTYING_SECONDS
    with contextlib.suppress(OSError):
        for cgroup in _note(folder).read_text().splitlines():
            while _is_busy_else_removed(cgroup) and time.monotonic() < deadline:
                time.sleep(0.01)


def _is_busy_else_removed(cgroup: str) -> bool:
    try:
        os.rmdir(cgroup)
    except OSError as error:
        return error.errno == errno.EBUSY
    return False


def _note(folder: InstanceFolder) -> Path:
    return Path(folder.jail, "cgroups")
