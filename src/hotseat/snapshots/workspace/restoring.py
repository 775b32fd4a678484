"""Layers into an empty folder, wholly or not at all."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from hotseat.model.text import quoted
from hotseat.snapshots.folders import empty_folder
from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace.cache import Cache
from hotseat.snapshots.workspace.descent import OPEN_FOLDER
from hotseat.snapshots.workspace.limits import WorkspaceError
from hotseat.snapshots.workspace.opening import open_snapshot
from hotseat.snapshots.workspace.unpacking import Unpacking
from hotseat.snapshots.workspace.worker import Progress, Worker


async def restore(
    layers: Sequence[Layer],
    blobs: Blobs,
    workspace: Path,
    *,
    scratch: Path,
    max_bytes: int,
    progress: Progress | None = None,
) -> None:
    """Fill the empty folder `workspace`. After a failure it is empty again.

    Raises SnapshotCorrupt, SnapshotUnavailable, WorkspaceTooLarge or another WorkspaceError.
    """
    undo = contextlib.ExitStack()

    def fill() -> int:
        root = os.open(workspace, OPEN_FOLDER)
        worker.cleanup.callback(os.close, root)
        with os.scandir(root) as entries:
            if found := next(entries, None):
                raise WorkspaceError(
                    f"the workspace cannot be restored: it already holds {quoted(found.name)}"
                )
        worker.cleanup.enter_context(undo).callback(empty_folder, root)
        cache = Cache(worker, scratch)
        cache.keep_only(())
        snapshot = open_snapshot(worker, blobs, layers, cache, max_bytes=max_bytes, with_data=True)
        Unpacking(worker, snapshot, root).run()
        with contextlib.suppress(OSError):
            cache.store(layers[0], snapshot.root_data, snapshot.index)
        return snapshot.root.workspace_bytes

    async with Worker("restored", progress) as worker:
        workspace_bytes = await worker.run(fill)
        undo.pop_all()
    if progress:
        progress(workspace_bytes, workspace_bytes)
