"""The socket at which a runtime hears its supervisor.

It belongs to the runtime and has no path, so it is saved and restored with it. While warm it is the
runtime's control socket. After that a connection carries one line: `PAUSE`, and to a paused runtime
either `STOP` or a `Reassignment` with a listener attached. Each gets an `Answer`.
"""

import socket
from typing import Any

from hotseat.wire import control

PAUSE = "pause"
STOP = "stop"

_ADDRESS = "\0hotseat-runtime"
_MAX_LINE_BYTES = 16 * 1024 * 1024


def open_door() -> socket.socket:
    door = socket.socket(socket.AF_UNIX)
    door.bind(_ADDRESS)
    door.listen()
    return door


def knock(message: object, seconds: float | None, listener: socket.socket | None = None) -> bytes:
    """The answer; empty if the runtime gave none. Raises OSError."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(seconds)
        connection.connect(_ADDRESS)
        line = control.encode(message)
        sent = socket.send_fds(connection, [line], [listener.fileno()]) if listener else 0
        if line[sent:]:
            connection.sendall(line[sent:])
        with connection.makefile("rb") as answer:
            # A runtime that is still connected cannot be dumped.
            return (answer.read if message == PAUSE else answer.readline)(_MAX_LINE_BYTES)


def hear(connection: socket.socket) -> tuple[Any, socket.socket | None]:
    """A message, and the listener that came with it. Raises OSError or ValueError."""
    line, passed, _, _ = socket.recv_fds(connection, 65536, 1)
    listener = socket.socket(fileno=passed[0]) if passed else None
    if listener:
        listener.set_inheritable(False)
    if not line.endswith(b"\n"):
        with connection.makefile("rb") as rest:
            line += rest.readline(_MAX_LINE_BYTES)
    return control.decode(line), listener
