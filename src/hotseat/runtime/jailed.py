"""Inside a jail: its first process, and the start of the instance under it."""

import contextlib
import ctypes
import gc
import os
import select
import signal
import socket
import time
from typing import NoReturn

from hotseat.runtime.instance import await_command, become, preload, unbuffer_output
from hotseat.wire import jail
from hotseat.wire.control import Setup
from hotseat.wire.jail import Inmate

_BACKLOG = 2048
_PR_SET_DUMPABLE = 4
_DAEMONS_GRACE_SECONDS = 2
_POLL_SECONDS = 0.01


def run(setup: Setup, inmate: Inmate) -> None:
    if os.getpid() != 1:  # It signals every process that it can see.
        raise SystemExit("this jail has no process namespace of its own; check which bwrap runs")
    unbuffer_output()
    control = socket.socket(socket.AF_UNIX)
    control.bind(jail.CONTROL_ADDRESS)
    control.listen()
    os.write(inmate["report"], jail.READY)
    if not os.read(inmate["lifeline"], 1):
        os._exit(1)
    _fork_server(inmate, control)
    if setup["hosts_python"]:
        _host(setup, inmate, control)
    elif inmate["command"]:
        become(inmate["command"], None)
    else:
        await_command(control)


def _host(setup: Setup, inmate: Inmate, control: socket.socket) -> None:
    listener = socket.create_server(jail.ADDRESS, backlog=_BACKLOG)
    if resumable := inmate["memory_snapshots"]:
        from hotseat.runtime.memory.supervisor import supervise

        control = supervise(control, listener, jail.MEMORY, jail.CRIU)

    from hotseat.runtime.host import Host

    host = Host()
    preload(setup["preload"])
    gc.freeze()
    gc.enable()
    host.run(control, listener, resumable=resumable)


def _fork_server(inmate: Inmate, control: socket.socket) -> None:
    """Returns only in the server's process, which leads a session."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # Or the tenant could open the pipes through /proc.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if server := os.fork():
        control.close()
        _Init(server, inmate).run()
    prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    os.setsid()
    os.close(inmate["report"])
    os.close(inmate["lifeline"])
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


class _Init:
    """Stops its server as a plain process is stopped. When it exits, the kernel kills the rest."""

    def __init__(self, server: int, inmate: Inmate) -> None:
        self._server = server
        self._inmate = inmate
        self._status: int | None = None
        self._stopping = False
        self._signals, writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def run(self) -> NoReturn:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        while self._reap() and self._status is None:
            self._wait(None)
        if self._stopping:
            while self._reap() and _signal(-self._server, 0):
                self._wait(_POLL_SECONDS)
            _signal(-1, signal.SIGTERM)
            deadline = time.monotonic() + _DAEMONS_GRACE_SECONDS
            while self._reap() and time.monotonic() < deadline:
                self._wait(_POLL_SECONDS)
        os.write(self._inmate["report"], b"%d" % (self._status or 0))
        os._exit(0)

    def _stop(self, *_: object) -> None:
        self._stopping = True
        if not _signal(-self._server, signal.SIGTERM):
            _signal(self._server, signal.SIGTERM)  # Only just forked: it has no group yet.
        _signal(-self._server, signal.SIGCONT)

    def _reap(self) -> bool:
        """Whether any process is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._server:
                    self._status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _wait(self, seconds: float | None) -> None:
        lifeline = self._inmate["lifeline"]
        if lifeline in select.select([lifeline, self._signals], [], [], seconds)[0]:
            os._exit(1)
        with contextlib.suppress(BlockingIOError):
            os.read(self._signals, 4096)


def _signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
