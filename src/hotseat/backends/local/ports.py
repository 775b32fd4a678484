"""Loopback ports for instances."""

import errno
import random
import socket

from hotseat.model.errors import StartFailed

HOST = "127.0.0.1"

# Below the range that kernels give to outgoing connections, one of which could otherwise take a
# port before its server has bound it.
_PORTS = range(20_000, 32_768)


class Ports:
    """A port is held from before its instance starts until no router can still know it.

    Many servers cannot bind a TCP port that someone else has bound, so the hold is on the UDP port
    of that number. That also keeps apart two Hotseats on one machine.
    """

    def __init__(self, ports: range = _PORTS) -> None:
        self._ports = ports
        self._next = random.randrange(len(ports))
        self._held: dict[int, socket.socket] = {}

    def take(self) -> int:
        for _ in self._ports:
            self._next = (self._next + 1) % len(self._ports)
            port = self._ports[self._next]
            if self.hold(port):
                if _is_free(port):
                    return port
                self.free(port)
        raise StartFailed(f"all ports from {self._ports[0]} to {self._ports[-1]} are taken")

    def hold(self, port: int) -> bool:
        lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            lock.bind((HOST, port))
        except OSError as error:
            lock.close()
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        self._held[port] = lock
        return True

    def free(self, port: int) -> None:
        if port in self._held:
            self._held.pop(port).close()

    def close(self) -> None:
        for port in list(self._held):
            self.free(port)


def _is_free(port: int) -> bool:
    # On every address and without SO_REUSEADDR, as the least careful server would bind it.
    with socket.socket() as probe:
        try:
            probe.bind(("", port))
        except OSError:
            return False
    return True
