"""The processes that are saved: starting them as CRIU needs them, and ending them."""

import _thread
import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Collection
from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def adopt_orphans() -> None:
    _check(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def skip_pids(first: int) -> None:
    """Use up the pids below this one. `ns_last_pid` is read-only in a container."""
    ended, last = _thread.allocate_lock(), 0

    def take() -> None:
        nonlocal last
        last = _thread.get_native_id()
        ended.release()

    ended.acquire()
    while last < first - 1:
        _thread.start_new_thread(take, ())
        ended.acquire()
    while len(os.listdir("/proc/self/task")) > 1:  # A fork must not catch one half gone.
        os.sched_yield()


def fork_apart(keep: Collection[int]) -> int:
    """As `os.fork`. The child has its own session, its output, and only these descriptors."""
    sys.stdout.flush()
    sys.stderr.flush()
    if pid := os.fork():
        return pid
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    let_go(set(map(int, os.listdir("/proc/self/fd"))) - {1, 2, *keep})
    return 0


def renounce() -> None:
    """Give up every capability, and every way to gain one."""
    _check(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _check(_libc.capset(header, nothing))


def let_go(descriptors: Collection[int]) -> None:
    """Their numbers stay taken, for whichever objects will close them."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(descriptors) - {null}:
        with contextlib.suppress(OSError):
            os.dup2(null, descriptor, inheritable=os.get_inheritable(descriptor))
    os.close(null)


def fork_under_root(keep: Collection[int]) -> tuple[int, int] | None:
    """The pids of a new root and of its child, or None in that child. Neither has a capability."""
    reader, writer = os.pipe()
    if root := fork_apart([*keep, writer]):
        os.close(writer)
        with open(reader, "rb") as told:
            return root, int(told.read())
    renounce()
    adopt_orphans()
    if child := fork_apart(keep):
        os.write(writer, b"%d" % child)
        let_go([*keep, writer])
        reap_until(child)
    return None


def reap_until(child: int) -> NoReturn:
    """As the parent of every orphan, so that one tree holds them all."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while (ended := os.wait())[0] != child:
        pass
    exit_like(ended[1])


def exit_like(status: int) -> NoReturn:
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def end_descendants(spare: int | None = None) -> None:
    """Afterwards their pids are free. For a process that adopts orphans."""
    while True:
        with open(f"/proc/self/task/{os.getpid()}/children") as file:
            children = [pid for pid in map(int, file.read().split()) if pid != spare]
        if not children:
            return
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
