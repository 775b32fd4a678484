"""Copying a blob between repositories that cannot share it, in constant memory."""

import asyncio
import tempfile
from pathlib import Path

from hotseat.snapshots.stores.protocol import Blobs, Layer, SnapshotUnavailable


async def copy_blob(layer: Layer, source: Blobs, target: Blobs) -> None:
    try:
        with tempfile.NamedTemporaryFile(prefix="hotseat-blob-") as file:
            async for piece in source.pull(layer):
                await asyncio.to_thread(file.write, piece)
            await asyncio.to_thread(file.flush)
            await target.push(layer, Path(file.name))
    except OSError as error:
        raise SnapshotUnavailable(
            f"a layer cannot be copied through a temporary file: {error}; "
            "point TMPDIR at a folder with room"
        ) from None
