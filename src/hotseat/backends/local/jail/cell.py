"""One running bubblewrap, from outside. `wire/jail.py` describes the pipes."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
from collections.abc import Iterator

from hotseat.backends.local.jail.plan import Plan
from hotseat.wire import jail
from hotseat.wire.jail import Inmate

_OUTPUT_BYTES = 1024 * 1024
_KEYCTL = {"x86_64": 250, "aarch64": 219, "riscv64": 219}
_JOIN_SESSION_KEYRING = 1


class Cell:
    """It dies with this process. Its output comes through a pipe, since whoever holds a file can
    also cut it, or change its mode.

    If bubblewrap dies just after it has forked, its child waits for good. So it stays in this
    process's group and in `folder`, by which what an instance leaves behind is found.
    """

    def __init__(self, plan: Plan, command: list[str], folder: str) -> None:
        self.output, its_output = os.pipe()
        self._report, its_report = os.pipe()
        self._info, its_info = os.pipe()
        its_lifeline, self._lifeline = os.pipe()
        os.set_blocking(self.output, False)
        inmate = Inmate(
            command=command,
            memory_snapshots=plan["memory_snapshots"],
            report=its_report,
            lifeline=its_lifeline,
        )
        _leave_keyring()
        # Not as arguments, where every user could read the pool's variables.
        with open(os.memfd_create("options"), "w+b") as options, _deaf_to_sigterm():
            words = [*plan["options"], "--die-with-parent", "--info-fd", str(its_info)]
            options.write(b"".join(os.fsencode(word) + b"\0" for word in words))
            options.seek(0)
            program = [*plan["program"], json.dumps(inmate)]
            self.bwrap = subprocess.Popen(
                [plan["bwrap"], "--args", str(options.fileno()), *program],
                env={},
                cwd=folder,
                stdout=its_output,
                stderr=its_output,
                pass_fds=[options.fileno(), its_info, its_report, its_lifeline],
            )
        for descriptor in (its_output, its_report, its_info, its_lifeline):
            os.close(descriptor)

    def await_walls(self) -> bool:
        """Whether the jail stands. If so, `pid` is its first process."""
        if os.read(self._report, len(jail.READY)) != jail.READY:
            return False
        self.pid: int = json.loads(os.read(self._info, 4096))["child-pid"]
        self._first = os.pidfd_open(self.pid)
        os.close(self._info)
        return True

    def let_start(self) -> None:
        os.write(self._lifeline, b".")

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._first, number)
            signal.pidfd_send_signal(self._first, signal.SIGCONT)
        self.bwrap.send_signal(signal.SIGCONT)

    def copy_output(self) -> bool:
        """What there is now, to the log. False once no more can come."""
        try:
            data = os.read(self.output, _OUTPUT_BYTES)
        except BlockingIOError:
            return True
        with contextlib.suppress(OSError):
            os.write(1, data)
        return bool(data)

    def wait(self) -> int:
        """The exit status of its server; negative for a signal."""
        status = self.bwrap.wait()
        os.close(self._lifeline)
        self.copy_output()
        with contextlib.suppress(ValueError):
            return int(os.read(self._report, 8))
        return 128 - status if status > 128 else status or 1


@contextlib.contextmanager
def _deaf_to_sigterm() -> Iterator[None]:
    """A program started inside stays so, and outlasts the group's request to stop."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _leave_keyring() -> None:
    """No namespace hides the keys of a login session from its descendants."""
    if number := _KEYCTL.get(os.uname().machine):
        ctypes.CDLL(None).syscall(number, _JOIN_SESSION_KEYRING, None)
