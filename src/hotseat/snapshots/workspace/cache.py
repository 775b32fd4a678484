"""The indexes that a scratch folder keeps between transfers. Nothing in it is taken on trust."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hotseat.snapshots.folders import remove_tree
from hotseat.snapshots.stores.protocol import Layer, SnapshotCorrupt
from hotseat.snapshots.workspace import format
from hotseat.snapshots.workspace.format import Chunk, Root
from hotseat.snapshots.workspace.index import Index
from hotseat.snapshots.workspace.worker import Worker


class Cache:
    """`work` is an empty folder that lasts for this transfer."""

    def __init__(self, worker: Worker, scratch: Path) -> None:
        self._folder = scratch / "workspace-snapshots"
        if not self._folder.is_dir():
            remove_tree(self._folder)
            self._folder.mkdir(0o700, parents=True)
        self.work = Path(tempfile.mkdtemp(dir=self._folder))
        worker.cleanup.callback(remove_tree, self.work)

    def new_index(self) -> Index:
        return Index(Path(tempfile.mkdtemp(dir=self.work)))

    def load(self, layers: Sequence[Layer]) -> tuple[Root, Index] | None:
        index = Index(self._place(layers[0]))
        try:
            data = (index.folder / "root").read_bytes()
            if format.layer_of(format.ROOT_TYPE, data) != layers[0]:
                return None
            root = format.decode_root(data, layers)
            if not (
                _holds(index.entries_path, root.entries) and _holds(index.pieces_path, root.pieces)
            ):
                return None
            # A damaged stamp matches no file.
            index.stamps.frombytes((index.folder / "stamps").read_bytes())
        except (OSError, ValueError, SnapshotCorrupt):
            return None
        return root, index

    def store(self, layer: Layer, root_data: bytes, index: Index) -> Index:
        place = self._place(layer)
        (index.folder / "root").write_bytes(root_data)
        self.store_stamps(index)
        remove_tree(place)
        index.folder.rename(place)
        stored = Index(place)
        stored.stamps = index.stamps
        return stored

    def store_stamps(self, index: Index) -> None:
        with contextlib.suppress(OSError):
            (index.folder / "stamps").write_bytes(index.stamps)

    def keep_only(self, roots: Sequence[Layer]) -> None:
        """Also removes what a transfer that was killed has left."""
        kept = {self.work.name, *(self._place(root).name for root in roots)}
        for name in set(os.listdir(self._folder)) - kept:
            remove_tree(self._folder / name)

    def _place(self, root: Layer) -> Path:
        return self._folder / format.key_of(root.digest.encode()).hex()


def _holds(path: Path, chunks: Sequence[Chunk]) -> bool:
    with path.open("rb") as file:
        intact = all(format.key_of(file.read(chunk.length)) == chunk.key for chunk in chunks)
        return intact and not file.read(1)
