"""Whether CRIU works here. `criu check` passes where a restore then fails."""

import os
import shutil
import socket

from hotseat.runtime.memory import criu, tree
from hotseat.runtime.memory.holder import Holder

_SECONDS = 30
_ALIVE = b"alive"


def round_trip(program: str, images: str) -> None:
    """Save and restore a small server, and call it. Raises criu.Failed or OSError."""
    os.mkdir(images)
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = listener.getsockname()
            if not (pid := tree.fork_apart([listener.fileno()])):
                _serve(listener)
        _call(address)
        criu.dump(program, pid, images, _SECONDS)
        tree.end_descendants()
        Holder(program, images).restore(criu.outputs(), pid)
        _call(address)
    finally:
        tree.end_descendants()
        shutil.rmtree(images)


def _serve(listener: socket.socket) -> None:
    try:
        tree.renounce()
        while True:
            with listener.accept()[0] as connection:
                connection.sendall(_ALIVE)
    finally:
        os._exit(1)


def _call(address: tuple[str, int]) -> None:
    with socket.create_connection(address, _SECONDS) as connection, connection.makefile("rb") as f:
        if f.read() != _ALIVE:
            raise criu.Failed("the process does not answer")
