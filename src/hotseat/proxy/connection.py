"""What a caller's connection and an upstream's have in common."""

import abc
import asyncio
import contextlib
import logging
import socket
import struct

# After a read that fills its buffer the event loop reads again at once, so a long one must be
# used at once, or nothing would hold back its sender.
_MAX_BATCHED_READ_BYTES = 16 * 1024
_NO_LINGER = struct.pack("ii", 1, 0)

log = logging.getLogger(__name__)


class Batch:
    """Puts off the short reads of one turn of the event loop, and the writes that they cause.

    A system call evicts much of the interpreter from the processor's caches. Under load, reading
    everything, then working, then writing everything costs far less than alternating.
    """

    def __init__(self) -> None:
        self.reads: list[tuple[Connection, bytes]] = []
        self.writers: list[Connection] | None = None  # a list while the batch runs

    def run(self) -> None:
        reads, self.reads = self.reads, []
        writers = self.writers = []
        for connection, data in reads:
            try:
                connection.receive(data)
            except Exception:
                log.exception("a connection failed unexpectedly")
                connection.transport.abort()
        self.writers = None
        for connection in writers:
            connection.flush()


class Connection(asyncio.Protocol, abc.ABC):
    """A transport closes a moment before `connection_lost` says so, and raises if used then.

    Run the batch before acting on a connection's end, and `flush` before bringing one about.
    """

    transport: asyncio.Transport

    def __init__(self, batch: Batch) -> None:
        self.read_paused = False
        self.write_paused = False
        self._batch = batch
        self._unwritten = b""

    def data_received(self, data: bytes) -> None:
        batch = self._batch
        if len(data) > _MAX_BATCHED_READ_BYTES:
            batch.run()
            self.receive(data)
            return
        if not batch.reads:
            asyncio.get_running_loop().call_soon(batch.run)
        batch.reads.append((self, data))

    @abc.abstractmethod
    def receive(self, data: bytes) -> None:
        """Use bytes that were read."""

    def write(self, data: bytes) -> None:
        # Only one write is put off, so that a reader who is behind is still noticed in time.
        writers = self._batch.writers
        if writers is None or self._unwritten:
            self._unwritten += data
            self.flush()
        else:
            self._unwritten = data
            writers.append(self)

    def flush(self) -> None:
        data, self._unwritten = self._unwritten, b""
        if data and not self.transport.is_closing():
            self.transport.write(data)

    def descriptor(self) -> int:
        """-1 once the socket is closed."""
        sock = self.transport.get_extra_info("socket")
        return -1 if sock is None else int(sock.fileno())

    def reset_on_close(self) -> None:
        sock = self.transport.get_extra_info("socket")
        if sock is not None:
            with contextlib.suppress(OSError):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)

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
