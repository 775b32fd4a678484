"""One workspace into another, with all that a snapshot keeps and without a store."""

import asyncio
import shutil
import sys
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from hotseat.snapshots.folders import remove_tree
from hotseat.snapshots.stores.protocol import Layer
from hotseat.snapshots.workspace.restoring import restore
from hotseat.snapshots.workspace.saving import save

_PIECE_BYTES = 4 * 1024 * 1024


async def copy(source: Path, target: Path, *, scratch: Path, leave_out: Collection[str]) -> int:
    """Fill the empty folder `target` from an idle one, and give the size. `scratch` must not
    exist, and holds a compressed copy meanwhile. Raises WorkspaceError."""
    blobs = _LooseBlobs(scratch)
    try:
        saved = await save(
            source, blobs, previous=(), scratch=scratch, max_bytes=sys.maxsize, leave_out=leave_out
        )
        await restore(saved.layers, blobs, target, scratch=scratch, max_bytes=sys.maxsize)
    finally:
        await asyncio.to_thread(remove_tree, scratch)
    return saved.workspace_bytes


class _LooseBlobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def has(self, digest: str) -> bool:
        return (self._folder / digest).exists()

    async def push(self, layer: Layer, data: bytes | Path) -> None:
        path = self._folder / layer.digest
        if isinstance(data, bytes):
            await asyncio.to_thread(path.write_bytes, data)
        else:
            await asyncio.to_thread(shutil.copyfile, data, path)

    async def pull(self, layer: Layer) -> AsyncIterator[bytes]:
        with (self._folder / layer.digest).open("rb") as file:
            while piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
                yield piece
