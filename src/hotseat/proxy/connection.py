"""What a caller's connection and an upstream's have in common."""

import abc
import asyncio


class Connection(asyncio.Protocol, abc.ABC):
    """A transport closes a moment before `connection_lost` says so, and raises if used then."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.read_paused = False
        self.write_paused = False

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def descriptor(self) -> int:
        """-1 once the socket is closed."""
        sock = self.transport.get_extra_info("socket")
        return -1 if sock is None else int(sock.fileno())

    def pause_reading(self, pause: bool) -> None:
        if pause != self.read_paused and not self.transport.is_closing():
            self.read_paused = pause
            if pause:
                self.transport.pause_reading()
            else:
                self.transport.resume_reading()

    def pause_writing(self) -> None:
        self.write_paused = True

    @abc.abstractmethod
    def tick(self, now: float) -> None:
        """Check the timeouts."""
