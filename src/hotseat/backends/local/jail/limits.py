"""Which of a pool's `resources` this machine lets a jail be held to."""

import contextlib
import functools
import os
import tempfile
from pathlib import Path

import psutil

from hotseat.backends.local.jail.cgroups import controllers
from hotseat.backends.local.jail.plan import Limits
from hotseat.model.pools import PoolSpec

_VARIABLE = "HOTSEAT_CGROUP"
_ROOT = "/sys/fs/cgroup"
_LEAF = "hotseat-up"
_WANTED = {"cpu", "memory", "pids"}


def limits_of(spec: PoolSpec) -> Limits:
    cpu, memory = spec.resources.cpu, spec.resources.memory
    return Limits(
        cpu_cores=cpu.amount if cpu else None,
        memory_bytes=int(memory.amount) if memory else None,
        cgroups=list(_delegated()) if cpu or memory else [],
    )


def unenforced(spec: PoolSpec) -> str:
    """What falls short of the pool's `resources`, and the cure. Empty if nothing does."""
    limits = limits_of(spec)
    had = {name for parent in limits["cgroups"] for name in _delegated()[parent]}
    gaps = []
    if limits["cpu_cores"] and "cpu" not in had:
        gaps.append("cpu is not enforced")
    if limits["memory_bytes"] and "memory" not in had:
        gaps.append("memory is only checked once a second")
    if not gaps:
        return ""
    return f"{' and '.join(gaps)}; delegate a cgroup to Hotseat, as docs/isolation.md shows"


def enforceable() -> set[str]:
    """The controllers that a jail's cgroup would have. It makes one, and leaves all as it was."""
    found: set[str] = set()
    own = _own_if_alone()
    for parent in _named() or ([str(own)] if own else []):
        with contextlib.suppress(OSError):
            os.rmdir(tempfile.mkdtemp(prefix="hotseat-trial-", dir=parent))
            found |= controllers(parent) | _offered(parent)
    return found & _WANTED


@functools.cache
def _delegated() -> dict[str, set[str]]:
    """The cgroups in which jails may have theirs, each with its controllers."""
    parents = _named() or _vacate_own()
    for parent in parents:
        with contextlib.suppress(OSError):
            for name in _offered(parent):
                Path(parent, "cgroup.subtree_control").write_text(f"+{name}")
    return {parent: names for parent in parents if (names := controllers(parent) & _WANTED)}


def _named() -> list[str]:
    named = os.environ.get(_VARIABLE)
    return [os.path.abspath(folder) for folder in named.split(os.pathsep)] if named else []


def _offered(parent: str) -> set[str]:
    """What a cgroup of version 2 could hand down."""
    with contextlib.suppress(OSError):
        return _WANTED & set(Path(parent, "cgroup.controllers").read_text().split())
    return set()


def _own_if_alone() -> Path | None:
    with contextlib.suppress(OSError, IndexError, psutil.Error):
        own = Path(_ROOT + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())
        if own.name == _LEAF:
            return own.parent
        if _offered(str(own)):
            ours = _family()  # Before and after, since a child may start or end meanwhile.
            members = set(map(int, (own / "cgroup.procs").read_text().split()))
            return own if members <= ours | _family() else None
    return None


def _family() -> set[int]:
    return {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}


def _vacate_own() -> list[str]:
    """A cgroup of version 2 has either processes or limited children. So if Hotseat has one to
    itself, it moves one level down."""
    if own := _own_if_alone():
        with contextlib.suppress(OSError):
            (own / _LEAF).mkdir(exist_ok=True)
            for pid in (own / "cgroup.procs").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    (own / _LEAF / "cgroup.procs").write_text(pid)
            return [str(own)]
    return []
