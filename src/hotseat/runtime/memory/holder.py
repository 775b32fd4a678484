"""The root of a restored tree.

CRIU restores an orphan's session only under the root, and then leaves that orphan to whoever adopts
above the tree. So each restore runs under a new root, which ends the old one and takes its place.
"""

import os
import signal
import socket

from hotseat.runtime.memory import criu, tree
from hotseat.wire import control


class Holder:
    """It and its CRIU start early, so that their pids are none that the images need."""

    def __init__(self, program: str, images: str) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            self.pid = tree.fork_apart([theirs.fileno()])
            if not self.pid:
                try:
                    _hold(theirs, program, images)
                finally:
                    os._exit(1)
        self._hear()

    def restore(self, outputs: list[str], runtime: int) -> None:
        """From then on it ends with `runtime`. Raises criu.Failed or OSError."""
        with self._line:
            self._line.sendall(control.encode([outputs, runtime]))
            self._hear()

    def dismiss(self) -> None:
        self._line.close()

    def _hear(self) -> None:
        with self._line.makefile("rb") as lines:
            line = lines.readline()
        if error := control.decode(line) if line else "the process that runs CRIU ended":
            raise criu.Failed(error)


def _hold(line: socket.socket, program: str, images: str) -> None:
    tree.adopt_orphans()
    with line, line.makefile("rb") as lines:
        try:
            restorer = criu.Restorer(program, images)
            tree.renounce()
            line.sendall(control.encode(None))
            outputs, runtime = control.decode(lines.readline())
            if (old_root := restorer.restore(outputs)) != runtime:
                os.kill(old_root, signal.SIGKILL)
                os.waitpid(old_root, 0)
        except (criu.Failed, OSError) as error:
            line.sendall(control.encode(str(error)))
            return
        line.sendall(control.encode(None))
    tree.reap_until(runtime)
