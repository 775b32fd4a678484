"""What a process prints: the latest of it is kept, and a follower misses none."""

import asyncio
import base64
import contextlib
import math
import os
from collections import Counter, deque
from collections.abc import Iterator

from hotseat.runtime.sandbox.calls import Call, Json

KEPT_BYTES = 256 * 1024
_PIECE_BYTES = 64 * 1024
_PIECE_OVERHEAD_BYTES = 100
# The most that a pipe can be made to hold.
_PIPE_BYTES = 1024 * 1024
_HEARTBEAT_SECONDS = 15


class _Pieces:
    def __init__(self) -> None:
        self.pieces: deque[tuple[str, bytes]] = deque()
        self._bytes = 0

    @property
    def full(self) -> bool:
        return self._bytes > KEPT_BYTES

    def add(self, stream: str, data: bytes) -> None:
        self.pieces.append((stream, data))
        self._bytes += len(data) + _PIECE_OVERHEAD_BYTES

    def take(self) -> tuple[str, bytes]:
        stream, data = self.pieces.popleft()
        self._bytes -= len(data) + _PIECE_OVERHEAD_BYTES
        return stream, data


class Follower(_Pieces):
    """Is given at most `limit` bytes of each stream."""

    def __init__(self, limit: float | None) -> None:
        super().__init__()
        self.truncated = False
        self.stirred = asyncio.Event()
        self._limit = limit or math.inf
        self._given: Counter[str] = Counter()

    def add(self, stream: str, data: bytes) -> None:
        if len(data) > (room := self._limit - self._given[stream]):
            data, self.truncated = data[: int(room)], True
        if data:
            self._given[stream] += len(data)
            super().add(stream, data)
            self.stirred.set()


class Output:
    """Owns the descriptors. While a follower lags they are not read, which slows the process."""

    def __init__(self, streams: dict[int, str]) -> None:
        self._streams = streams
        self._kept = _Pieces()
        self._dropped = False
        self._followers: set[Follower] = set()
        self._reading = False
        for descriptor in streams:
            os.set_blocking(descriptor, False)
        self._regulate()

    @contextlib.contextmanager
    def follow(self, limit: float | None, *, past: bool) -> Iterator[Follower]:
        follower = Follower(limit)
        if past:
            follower.truncated = self._dropped
            for piece in self._kept.pieces:
                follower.add(*piece)
        self._followers.add(follower)
        try:
            yield follower
        finally:
            self._followers.remove(follower)
            self._regulate()

    def drain(self) -> None:
        """Take in all that has been written so far."""
        for descriptor in list(self._streams):
            taken = 0
            while taken < _PIPE_BYTES and (count := self._read(descriptor)):
                taken += count

    async def relay(self, call: Call, follower: Follower, end: "asyncio.Future[Json]") -> None:
        """Answer with the output until `end`, and then with that."""

        def stir(_: object) -> None:
            follower.stirred.set()

        end.add_done_callback(stir)
        try:
            while not end.done():
                try:
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        await follower.stirred.wait()
                except TimeoutError:
                    await call.tell({})
                follower.stirred.clear()
                if follower.pieces and not end.done():
                    await call.tell(*self._events(follower))
        finally:
            end.remove_done_callback(stir)
        last = {**end.result(), "truncated": follower.truncated}
        await call.tell(*self._events(follower), last, last=True)

    def _events(self, follower: Follower) -> list[Json]:
        pieces = [follower.take() for _ in range(len(follower.pieces))]
        self._regulate()
        return [{stream: base64.b64encode(data).decode()} for stream, data in pieces]

    def _read(self, descriptor: int) -> int:
        try:
            data = os.read(descriptor, _PIECE_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # How a terminal ends.
            data = b""
        if not data:
            asyncio.get_running_loop().remove_reader(descriptor)
            del self._streams[descriptor]
            os.close(descriptor)
            return 0
        for pieces in (self._kept, *self._followers):
            pieces.add(self._streams[descriptor], data)
        while self._kept.full:
            self._kept.take()
            self._dropped = True
        self._regulate()
        return len(data)

    def _regulate(self) -> None:
        wanted = not any(follower.full for follower in self._followers)
        if wanted != self._reading:
            self._reading, loop = wanted, asyncio.get_running_loop()
            for descriptor in self._streams:
                if wanted:
                    loop.add_reader(descriptor, self._read, descriptor)
                else:
                    loop.remove_reader(descriptor)
