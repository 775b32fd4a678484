"""A Python instance as its container's first process. The argument is a `PodSetup` as JSON."""

import gc
import json
import os
import signal
import socket
import sys

from hotseat.wire import memory
from hotseat.wire.control import InstanceFolder
from hotseat.wire.pods import WAKE_PIPE, PodSetup

_BACKLOG = 2048
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


def main() -> None:
    # Process 1 ignores a signal that has no handler. Until it serves, it has nothing to finish.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(0))
    gc.disable()
    setup: PodSetup = json.loads(sys.argv.pop(1))
    control = _open_folder(InstanceFolder(setup["folder"]))
    listener = _listen(setup["host"], int(os.environ["PORT"]))
    _probe_peers(listener)
    if resumable := setup.get("memory", False):
        from hotseat.runtime.memory.supervisor import supervise

        folder = os.path.join(setup["folder"], memory.FOLDER)
        control = supervise(control, listener, folder, "criu", shares_pids=True)

    from hotseat.runtime.host import Host
    from hotseat.runtime.instance import preload, unbuffer_output

    unbuffer_output()
    host = Host(drain_seconds=setup["drain_seconds"], remote_routers=True)
    preload(setup["preload"])
    gc.freeze()
    gc.enable()
    host.run(control, listener, resumable=resumable)


def _open_folder(folder: InstanceFolder) -> socket.socket:
    """Fails in a folder that an earlier app has used. The agent has another uid."""
    mask = os.umask(0)
    try:
        pipe = os.path.join(folder.root, WAKE_PIPE)
        os.mkfifo(pipe)
        os.open(pipe, os.O_RDWR)  # Never closed: its end tells the agent of this process's.
        control = socket.socket(socket.AF_UNIX)
        with folder.control_socket() as path:
            control.bind(path)
    finally:
        os.umask(mask)
    control.listen()
    return control


def _listen(host: str, port: int) -> socket.socket:
    if not host and socket.has_dualstack_ipv6():
        return socket.create_server(
            ("", port), family=socket.AF_INET6, dualstack_ipv6=True, backlog=_BACKLOG
        )
    return socket.create_server((host, port), backlog=_BACKLOG)


def _probe_peers(listener: socket.socket) -> None:
    """A router whose node is lost closes nothing, and its streams would keep their slots."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE_OPTIONS.items():
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


if __name__ == "__main__":
    main()
