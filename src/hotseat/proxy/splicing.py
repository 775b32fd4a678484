"""Moving a large body between two sockets without copying it through this process."""

import contextlib
import fcntl
import os
import sys

_STEP_BYTES = 256 * 1024
# Other connections get their turn after this much.
_MAX_STEPS = 16


class Splicer:
    """One pipe serves every connection, so nothing may be left in it between two calls."""

    def __init__(self) -> None:
        self._pipe: tuple[int, int] | None = None

    def move(self, source: int, sink: int, limit: int) -> tuple[int, bytes]:
        """Move up to `limit` bytes, for as long as neither socket would block.

        Returns how many were taken from `source`, and the last of them that `sink` had no room
        for. The sockets' transports find out about an end or an error by themselves.
        """
        # Taken out while in use: after an exception it is not known to be empty.
        pipe, self._pipe = self._pipe or _open_pipe(), None
        if pipe is None:
            return 0, b""
        taken = left = 0
        try:
            for _ in range(_MAX_STEPS):
                count = _splice(source, pipe[1], min(limit - taken, _STEP_BYTES))
                taken += count
                left = count - _splice(pipe[0], sink, count)
                if left or not count:
                    break
            unsent = b""
            while len(unsent) < left:
                unsent += os.read(pipe[0], left)
        except BaseException:
            _close(pipe)
            raise
        self._pipe = pipe
        return taken, unsent

    def close(self) -> None:
        if self._pipe is not None:
            _close(self._pipe)
            self._pipe = None


def _open_pipe() -> tuple[int, int] | None:
    """None where there is no splice, or no descriptor to spare."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe[1], fcntl.F_SETPIPE_SZ, _STEP_BYTES)
            return pipe
    return None


def _splice(source: int, sink: int, count: int) -> int:
    if sys.platform == "linux" and count:
        try:
            return os.splice(source, sink, count, flags=os.SPLICE_F_NONBLOCK)
        except OSError:
            pass
    return 0


def _close(pipe: tuple[int, int]) -> None:
    for end in pipe:
        os.close(end)
