"""What every process of this machine has used so far, in one pass."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import psutil

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Identity(NamedTuple):
    """Two processes with one pid differ in `began`, which is on the clock of `age_seconds`."""

    pid: int
    began: float

    @property
    def age_seconds(self) -> float:
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME) - self.began
        return time.time() - self.began


class Entry(NamedTuple):
    """`reaped_seconds` is the CPU time of the children that it has waited for, and of theirs."""

    identity: Identity
    parent: int
    session: int
    zombie: bool
    own_seconds: float
    reaped_seconds: float
    resident_bytes: int
    faults: int


class ProcessTable:
    """`passes_over(pid, session)` may spare the reading of a process."""

    def __init__(self, passes_over: Callable[[int, int], bool] | None = None) -> None:
        entries = _from_proc(passes_over) if sys.platform == "linux" else _from_psutil()
        self.by_pid = {entry.identity.pid: entry for entry in entries}
        self._below: dict[int, list[Entry]] = {}
        for entry in self.by_pid.values():
            self._below.setdefault(entry.parent, []).append(entry)
            self._below.setdefault(entry.session, []).append(entry)

    def find(self, identity: Identity) -> Entry | None:
        entry = self.by_pid.get(identity.pid)
        return entry if entry and entry.identity == identity else None

    def family(self, *known: Identity) -> dict[Identity, Entry]:
        """These and their descendants, also the orphans that are left in a session of theirs."""
        found: dict[Identity, Entry] = {}
        pending = [entry for identity in known if (entry := self.find(identity))]
        while pending:
            entry = pending.pop()
            if entry.identity not in found:
                found[entry.identity] = entry
                pending += self._below.get(entry.identity.pid, ())
        return found


def proportional_bytes(entry: Entry) -> int:
    """Resident memory, with each shared page divided among its users. The kernel walks every page
    for this. Where it will not tell, all that is resident."""
    path = f"/proc/{entry.identity.pid}/smaps_rollup"
    with contextlib.suppress(OSError, IndexError), open(path, "rb", buffering=0) as file:
        return int(file.read(4096).split(b"\nPss:")[1].split()[0]) * 1024
    return entry.resident_bytes


def _from_proc(passes_over: Callable[[int, int], bool] | None) -> Iterator[Entry]:
    for name in filter(str.isdecimal, os.listdir("/proc")):
        try:
            # Kernel threads, which on a small machine are most. Every instance has a session.
            session = os.getsid(pid := int(name))
            if session == 0 or (passes_over and passes_over(pid, session)):
                continue
            descriptor = os.open(f"/proc/{name}/stat", os.O_RDONLY)
            try:
                fields = os.read(descriptor, 4096).rpartition(b")")[2].split(maxsplit=22)
            finally:
                os.close(descriptor)
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            continue
        yield Entry(
            identity=Identity(pid, int(fields[19]) / _TICKS_PER_SECOND),
            parent=int(fields[1]),
            session=int(fields[3]),
            # A process whose first thread has ended shows as a zombie while the others run.
            zombie=fields[0] in b"ZX" and int(fields[17]) <= 1,
            own_seconds=(int(fields[11]) + int(fields[12])) / _TICKS_PER_SECOND,
            reaped_seconds=(int(fields[13]) + int(fields[14])) / _TICKS_PER_SECOND,
            resident_bytes=int(fields[21]) * _PAGE_BYTES,
            faults=int(fields[7]) + int(fields[9]),
        )


def _from_psutil() -> Iterator[Entry]:
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                times = process.cpu_times()
                entry = Entry(
                    identity=Identity(pid, process.create_time()),
                    parent=process.ppid(),
                    session=os.getsid(pid),
                    zombie=process.status() == psutil.STATUS_ZOMBIE,
                    own_seconds=times.user + times.system,
                    reaped_seconds=times.children_user + times.children_system,
                    resident_bytes=process.memory_info().rss,
                    faults=0,
                )
            yield entry
