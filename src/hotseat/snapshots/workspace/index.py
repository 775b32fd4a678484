"""A snapshot's entries and pieces as two files in the scratch folder, read as streams."""

import array
from collections.abc import Iterable, Iterator
from pathlib import Path

from hotseat.snapshots.workspace.format import PIECE, Entry, Piece, decode_entries, malformed

_BUFFER_BYTES = 32 * 1024
_BATCH_PIECES = 1024


class Index:
    """`stamps` has one for each file, by its number, and is no part of the snapshot."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries_path = folder / "entries"
        self.pieces_path = folder / "pieces"
        self.stamps = array.array("q")
        self._batch_start = 0
        self._batch: list[Piece] = []

    def entries(self) -> Iterator[Entry]:
        with self.entries_path.open("rb", _BUFFER_BYTES) as file:
            yield from decode_entries(file)

    def pieces(self, entry: Entry) -> Iterable[Piece]:
        start = entry.first_piece - self._batch_start
        if start >= 0 and (end := start + entry.pieces) <= len(self._batch):
            return self._batch[start:end]
        return self._read(entry.first_piece, entry.first_piece + entry.pieces)

    def all_pieces(self) -> Iterator[Piece]:
        return self._read(0, self.pieces_path.stat().st_size // PIECE.size)

    def _read(self, start: int, end: int) -> Iterator[Piece]:
        for first in range(start, end, _BATCH_PIECES):
            with self.pieces_path.open("rb") as file:
                file.seek(first * PIECE.size)
                data = file.read(_BATCH_PIECES * PIECE.size)
            if len(data) % PIECE.size or len(data) < min(_BATCH_PIECES, end - first) * PIECE.size:
                raise malformed("its pieces end early")
            self._batch_start, self._batch = first, list(PIECE.iter_unpack(data))
            yield from self._batch[: end - first]

    def replace_pieces(self, path: Path) -> None:
        path.replace(self.pieces_path)
        self._batch = []


class Cursor:
    """Follows a walk through an earlier index."""

    def __init__(self, index: Index | None) -> None:
        self._entries = index.entries() if index else iter(())
        self._next = next(self._entries, None)

    def unchanged(self, entry: Entry) -> Entry | None:
        """The earlier entry at this path, if only a file's contents could differ."""
        old, depth, name = self._next, entry.depth, entry.name
        while old is not None and (old.depth > depth or (old.depth == depth and old.name < name)):
            old = self._next = next(self._entries, None)
        if old is None or old.depth != depth or old.name != name:
            return None
        self._next = next(self._entries, None)
        alike = (
            old.mtime_ns == entry.mtime_ns
            and old.size == entry.size
            and old.kind == entry.kind
            and old.mode == entry.mode
            and old.target == entry.target
        )
        return old if alike else None
