"""Reads chunks from a snapshot's packs, which wait decompressed on disk while they are needed."""

import collections
import contextlib
import os
import tempfile
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, cast

import zstandard

from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace.format import MAX_WINDOW_BYTES, Addresses, Root, malformed
from hotseat.snapshots.workspace.worker import Worker

_AHEAD_PACKS = 3
_OPEN_PACKS = 16
_BATCH_BYTES = 1024 * 1024
_READ_BYTES = 64 * 1024
_WRITE_BYTES = 256 * 1024


async def pull_whole(blobs: Blobs, layer: Layer) -> bytes:
    async with contextlib.aclosing(_pull(blobs, layer)) as pieces:
        return b"".join([piece async for piece in pieces])


async def _pull(blobs: Blobs, layer: Layer) -> AsyncGenerator[bytes, None]:
    pieces, size = blobs.pull(layer), 0
    try:
        async for piece in pieces:
            size += len(piece)
            if size > layer.size:
                raise malformed(f"{layer.digest} is too long")
            yield piece
    finally:
        if isinstance(pieces, AsyncGenerator):
            await pieces.aclose()


class Packs:
    """Used by one thread. No byte is given out before its whole pack has been verified."""

    def __init__(
        self, worker: Worker, blobs: Blobs, layers: Sequence[Layer], root: Root, work: Path
    ) -> None:
        self._worker = worker
        self._blobs = blobs
        self._layers = layers[1:]
        self._packs = root.packs
        self._addresses = Addresses(root.packs)
        self._folder = Path(tempfile.mkdtemp(dir=work))
        self._fetches: dict[int, Future[None]] = {}
        self._coming: collections.deque[int] = collections.deque()
        self._ahead: set[int] = set()
        self._reads_left: dict[int, int] = {}
        self._open: dict[int, int] = {}
        self._buffer_address = 0
        self._buffer = b""
        self._spools: set[_Spool] = set()
        worker.cleanup.callback(self._close)

    def prefetch(self, positions: Iterable[int]) -> None:
        self._coming = collections.deque(positions)
        self._look_ahead()

    def expect(self, reads: Mapping[int, int]) -> None:
        """How often each pack will be read from now on, in the order of first use."""
        self._reads_left = dict(reads)
        self._ahead &= reads.keys()
        self.prefetch(reads)

    def read(self, address: int, length: int) -> bytes:
        position = self._addresses.pack_of(address, length)
        if (file := self._open.get(position)) is None:
            file = self._open_pack(position)
        at = address - self._buffer_address
        if at < 0 or at + length > len(self._buffer):
            offset = address - self._packs[position].start
            self._buffer = os.pread(file, max(length, _READ_BYTES), offset)
            self._buffer_address, at = address, 0
            if len(self._buffer) < length:
                raise OSError("a file in the scratch folder was cut short")
        if left := self._reads_left.get(position):
            self._reads_left[position] = left - 1
            if left == 1:
                os.close(self._open.pop(position))
                os.unlink(self._folder / str(position))
        return self._buffer[at : at + length]

    def _open_pack(self, position: int) -> int:
        self._begin(position)
        self._fetches[position].result()
        self._ahead.discard(position)
        self._look_ahead()
        if len(self._open) >= _OPEN_PACKS:
            os.close(self._open.pop(next(iter(self._open))))
        file = self._open[position] = os.open(self._folder / str(position), os.O_RDONLY)
        return file

    def _look_ahead(self) -> None:
        while self._coming and len(self._ahead) < _AHEAD_PACKS:
            self._begin(self._coming.popleft())

    def _begin(self, position: int) -> None:
        if position not in self._fetches:
            spool = _Spool(self._worker, self._folder / str(position), self._packs[position].length)
            self._spools.add(spool)
            self._ahead.add(position)
            self._fetches[position] = self._worker.start(self._fetch, self._layers[position], spool)

    async def _fetch(self, layer: Layer, spool: "_Spool") -> None:
        batch: list[bytes] = []
        size = 0
        async with contextlib.aclosing(_pull(self._blobs, layer)) as pieces:
            async for piece in pieces:
                batch.append(piece)
                size += len(piece)
                if size >= _BATCH_BYTES:
                    await self._worker.run(spool.expand, batch)
                    batch, size = [], 0
        await self._worker.run(spool.finish, batch)
        self._spools.remove(spool)

    def _close(self) -> None:
        for file in self._open.values():
            os.close(file)
        for spool in list(self._spools):
            with contextlib.suppress(OSError):
                spool.file.close()


class _Spool:
    """Decompresses one pack into a file, and no more of it than the root declares."""

    def __init__(self, worker: Worker, path: Path, length: int) -> None:
        self._worker = worker
        self._left = length
        self.file = path.open("xb")
        decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW_BYTES)
        self._stream = decompressor.stream_writer(cast(IO[bytes], self), _WRITE_BYTES)

    def expand(self, batch: list[bytes]) -> None:
        try:
            for piece in batch:
                self._stream.write(piece)
        except zstandard.ZstdError as error:
            raise malformed(f"a pack cannot be decompressed ({error})") from None

    def finish(self, batch: list[bytes]) -> None:
        self.expand(batch)
        # The stream refers to this object, so its buffers would wait for the collector.
        del self._stream
        self.file.close()
        if self._left:
            raise malformed("a pack ends early")

    def write(self, data: bytes) -> int:
        self._worker.check()
        self._left -= len(data)
        if self._left < 0:
            raise malformed("a pack is longer than its root says")
        return self.file.write(data)
