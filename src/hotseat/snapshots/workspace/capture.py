"""The one pass that reads what has changed, and writes the new index."""

import os
from typing import IO

from hotseat.snapshots.workspace import contents, limits
from hotseat.snapshots.workspace.chunks import Chunks
from hotseat.snapshots.workspace.format import FILE, PIECE, Entry, key_of
from hotseat.snapshots.workspace.index import Cursor, Index
from hotseat.snapshots.workspace.stamps import Stamper, stamp_of
from hotseat.snapshots.workspace.walk import Walk
from hotseat.snapshots.workspace.worker import Worker


class Capture:
    def __init__(
        self, worker: Worker, chunks: Chunks, index: Index, max_bytes: int, expected_bytes: int
    ) -> None:
        self.index = index
        self.files = 0
        self.workspace_bytes = 0
        self._worker = worker
        self._chunks = chunks
        self._max_bytes = max_bytes
        self._expected_bytes = expected_bytes

    def run(self, walk: Walk, previous: Index | None) -> None:
        cursor, stamper, index = Cursor(previous), Stamper(walk.folder), self.index
        with index.entries_path.open("xb") as entries, index.pieces_path.open("xb") as pieces:
            for entry, status in walk:
                old = cursor.unchanged(entry) if previous else None
                if entry.kind == FILE:
                    if not (
                        previous
                        and old
                        and previous.stamps[old.number] == (stamp := stamp_of(status))
                        and self._carry_over(previous, old, entry, pieces)
                    ):
                        stamp = self._read(walk, stamper, entry, status, pieces)
                    index.stamps.append(stamp)
                entries.write(entry.encode())
                self.files += 1

    def _carry_over(self, previous: Index, old: Entry, entry: Entry, pieces: IO[bytes]) -> bool:
        """False if a chunk of the file is lost, so that it must be read after all."""
        data_bytes = 0
        for written, (offset, length, _, key) in enumerate(previous.pieces(old)):
            if (address := self._chunks.reuse(key, length)) is None:
                pieces.truncate(pieces.seek(-written * PIECE.size, os.SEEK_CUR))
                return False
            pieces.write(PIECE.pack(offset, length, address, key))
            data_bytes += length
        entry.pieces = old.pieces
        self._count(data_bytes)
        return True

    def _read(
        self, walk: Walk, stamper: Stamper, entry: Entry, status: os.stat_result, pieces: IO[bytes]
    ) -> int:
        file, whole = walk.open(entry.name, status), b""
        try:
            if contents.is_one_chunk(status):
                stamp = stamper.stamp(file, status, brief=True)
                whole = contents.read(file, 0, entry.size)
            else:
                stamp = stamper.stamp(file, status)
                for start, end in contents.data_ranges(file, 0, entry.size):
                    for offset, data in contents.chunks(file, start, end):
                        self._worker.check()
                        self._add(entry, offset, data, pieces)
        finally:
            os.close(file)
        if whole:
            self._add(entry, 0, whole, pieces)
        return stamp

    def _add(self, entry: Entry, offset: int, data: bytes | memoryview, pieces: IO[bytes]) -> None:
        self._count(len(data))
        key = key_of(data)
        pieces.write(PIECE.pack(offset, len(data), self._chunks.place(key, data), key))
        entry.pieces += 1

    def _count(self, data_bytes: int) -> None:
        self.workspace_bytes += data_bytes
        limits.check_bytes(self.workspace_bytes, self._max_bytes)
        self._worker.report(self.workspace_bytes, self._expected_bytes)
