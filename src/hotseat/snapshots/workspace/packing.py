"""Gives new chunks their addresses, compresses them into packs, and pushes those."""

import collections
import hashlib
import os
import struct
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

import zstandard

from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace.format import PACK_TYPE, Pack
from hotseat.snapshots.workspace.worker import Worker

PACK_BYTES = 8 * 1024 * 1024
# Packs grow with their number, so that any workspace fits a manifest.
_PACKS_PER_DOUBLING = 1024
_BLOCK_BYTES = 1024 * 1024
_QUEUED_BLOCKS = 3
_PUSHES = 3
_LEVEL = 1
_SKIPPABLE_FRAME = struct.Struct("<II")


class Packer:
    """Used by one thread, and compresses in another. `address` is that of the next chunk.

    A `salted` pack has a digest that no earlier one had, whatever it holds.
    """

    def __init__(
        self, worker: Worker, blobs: Blobs, work: Path, address: int, *, salted: bool
    ) -> None:
        self.address = address
        self._worker = worker
        self._work = work
        self._block = bytearray()
        self._held: IO[bytes] | None = None
        self._held_lengths: collections.deque[int] = collections.deque()
        self._held_offset = 0
        self._queue: collections.deque[Future[None]] = collections.deque()
        self._writer = _Writer(worker, blobs, work, address, salted)
        self._thread = ThreadPoolExecutor(1, "snapshot")
        worker.cleanup.callback(self._writer.abandon)
        worker.cleanup.callback(self._thread.shutdown, cancel_futures=True)

    def add(self, data: bytes | memoryview) -> None:
        self._block += data
        self.address += len(data)
        if len(self._block) >= _BLOCK_BYTES:
            block, self._block = self._block, bytearray()
            while self._held and self._held_lengths and self._has_room():
                self._compress_held(self._held)
            if self._held and (self._held_lengths or not self._has_room()):
                self._held.write(block)
                self._held_lengths.append(len(block))
            else:
                self._compress(block)

    def hold(self) -> None:
        """Until `release` nothing waits for the store: what it is not ready for goes to disk."""
        held = tempfile.TemporaryFile(dir=self._work)  # noqa: SIM115
        self._held = self._worker.cleanup.enter_context(held)

    def release(self) -> None:
        if held := self._held:
            self._held = None
            while self._held_lengths:
                self._compress_held(held)
            held.close()

    def finish(self) -> list[tuple[Pack, Layer]]:
        """Returns once the store has them all."""
        self._compress(self._block)
        while self._queue:
            self._queue.popleft().result()
        return self._writer.finish()

    def _has_room(self) -> bool:
        return len(self._queue) < _QUEUED_BLOCKS or self._queue[0].done()

    def _compress_held(self, held: IO[bytes]) -> None:
        held.flush()
        block = os.pread(held.fileno(), self._held_lengths.popleft(), self._held_offset)
        self._held_offset += len(block)
        self._compress(block)

    def _compress(self, block: bytes | bytearray) -> None:
        self._worker.check()
        if len(self._queue) >= _QUEUED_BLOCKS:
            self._queue.popleft().result()
        if block:
            self._queue.append(self._thread.submit(self._writer.write, block))


class _Writer:
    def __init__(
        self, worker: Worker, blobs: Blobs, work: Path, address: int, salted: bool
    ) -> None:
        self._worker = worker
        self._blobs = blobs
        self._work = work
        self._address = address
        self._salted = salted
        self._draft: _Draft | None = None
        self._pushes: collections.deque[tuple[Future[None], Path]] = collections.deque()
        self._packs: list[tuple[Pack, Layer]] = []

    def write(self, block: bytes | bytearray) -> None:
        if self._draft is None:
            self._draft = _Draft(self._work / f"pack-{self._address}", self._address)
            if self._salted:
                self._draft.append(_SKIPPABLE_FRAME.pack(0x184D2A50, 16) + os.urandom(16))
        self._draft.append(self._draft.compressor.compress(block))
        self._address += len(block)
        if self._draft.size >= PACK_BYTES << (len(self._packs) // _PACKS_PER_DOUBLING):
            self._seal(self._draft)
            self._await_pushes(_PUSHES - 1)

    def finish(self) -> list[tuple[Pack, Layer]]:
        if self._draft:
            self._seal(self._draft)
        self._await_pushes(0)
        return self._packs

    def abandon(self) -> None:
        if self._draft:
            self._draft.file.close()

    def _seal(self, draft: "_Draft") -> None:
        draft.append(draft.compressor.flush())
        draft.file.close()
        self._draft = None
        layer = Layer(PACK_TYPE, f"sha256:{draft.digest.hexdigest()}", draft.size)
        self._packs.append((Pack(layer.digest, draft.start, self._address - draft.start), layer))
        self._pushes.append((self._worker.start(self._blobs.push, layer, draft.path), draft.path))

    def _await_pushes(self, leave: int) -> None:
        while len(self._pushes) > leave:
            push, path = self._pushes.popleft()
            push.result()
            path.unlink()


class _Draft:
    def __init__(self, path: Path, start: int) -> None:
        self.path = path
        self.start = start
        self.size = 0
        self.digest = hashlib.sha256()
        self.compressor = zstandard.ZstdCompressor(_LEVEL).compressobj()
        self.file = path.open("xb")

    def append(self, data: bytes) -> None:
        self.digest.update(data)
        self.file.write(data)
        self.size += len(data)
