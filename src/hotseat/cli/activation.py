"""Listening sockets that systemd holds, so that callers wait while the server is restarted."""

import os
import socket

_FIRST_DESCRIPTOR = 3


def inherited_listener(port: int) -> socket.socket | None:
    """The TCP socket on this port, among those that were passed to this very process."""
    count = os.environ.get("LISTEN_FDS", "")
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or not count.isdecimal():
        return None
    for descriptor in range(_FIRST_DESCRIPTOR, _FIRST_DESCRIPTOR + int(count)):
        try:
            passed = socket.socket(fileno=descriptor)
        except OSError:
            return None
        passed.set_inheritable(False)
        is_tcp = passed.family != socket.AF_UNIX and passed.type == socket.SOCK_STREAM
        if is_tcp and passed.getsockname()[1] == port:
            return passed
        passed.detach()
    return None
