"""The processes below this server: hearing of their ends, and finding all that one has started."""

import asyncio
import contextlib
import ctypes
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator

from hotseat.runtime import resuming

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
# Every descendant inherits it, and Linux has not enforced it since 2.4.
_BADGE_LIMIT = resource.RLIMIT_RSS
_KILL_ROUNDS = 20
_GRACE_SECONDS = 1
_POLL_SECONDS = 0.005

_awaited: dict[int, Callable[[int], None]] = {}


def adopt_orphans() -> None:
    """A daemon then stays in this tree, where ports, stopping and a memory snapshot look for it."""
    if _prctl and not resuming.is_held():
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    loop = asyncio.get_running_loop()
    # uvloop refuses a handler for this one, and asyncio's subprocesses hold pidfds or threads.
    signal.signal(signal.SIGCHLD, lambda *_: loop.call_soon_threadsafe(_reap))


def on_exit(pid: int, hear: Callable[[int], None]) -> None:
    """`hear` gets the status as a shell gives it: 128 and the number for a signal."""
    _awaited[pid] = hear


def _reap() -> bool:
    """Whether any child is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if hear := _awaited.pop(ended[0], None):
                status = os.waitstatus_to_exitcode(ended[1])
                hear(status if status >= 0 else 128 - status)
    except ChildProcessError:
        return False
    return True


@contextlib.contextmanager
def badged() -> Iterator[int]:
    """What is started in this block wears the badge, as does all that it ever starts."""
    badge = 1 << 60 | int.from_bytes(os.urandom(7))
    before = resource.getrlimit(_BADGE_LIMIT)
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(_BADGE_LIMIT, (badge, before[1]))
    server = os.getpid()
    try:
        yield badge
    finally:
        if os.getpid() == server:
            resource.setrlimit(_BADGE_LIMIT, before)


def descendants(chosen: Callable[[int], bool] = lambda _: True) -> set[int]:
    """The living processes below this one that are chosen, or are below one that is."""
    below: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        if name.isdigit():
            with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split()[:2]
                if state not in b"ZX":
                    below.setdefault(int(parent), []).append(int(name))
    found = set()
    top = os.getppid() if resuming.is_held() else os.getpid()
    unvisited = [(pid, False) for pid in below.pop(top, ())]
    while unvisited:
        pid, inherited = unvisited.pop()
        if inherited or chosen(pid):
            found.add(pid)
        unvisited += [(child, pid in found) for child in below.pop(pid, ())]
    return found - {os.getpid()}


def kill_tree(leader: int, badge: int) -> None:
    """Also those that have left the leader's group and lost their parents."""

    def belongs(pid: int) -> bool:
        with contextlib.suppress(OSError):
            if sys.platform == "linux" and resource.prlimit(pid, _BADGE_LIMIT)[0] == badge:
                return True
            return leader in _awaited and leader in (os.getsid(pid), os.getpgid(pid))
        return False

    _kill_chosen(belongs)
    if leader in _awaited:
        _send(-leader, signal.SIGKILL)


async def end_all() -> None:
    """So that nothing writes to the workspace during its last save."""
    if not _reap():
        return
    for pid in descendants() or {-leader for leader in _awaited}:
        _send(pid, signal.SIGTERM)
        _send(pid, signal.SIGHUP)  # An interactive shell ignores the first.
    for _ in range(int(_GRACE_SECONDS / _POLL_SECONDS)):
        await asyncio.sleep(_POLL_SECONDS)
        if not _reap():
            return
    _kill_chosen(lambda _: True)
    for leader in _awaited:
        _send(-leader, signal.SIGKILL)


def _kill_chosen(chosen: Callable[[int], bool]) -> None:
    killed: set[int] = set()
    for _ in range(_KILL_ROUNDS):
        if not (found := descendants(chosen) - killed):
            return
        for pid in found:
            _send(pid, signal.SIGKILL)
        killed |= found


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
