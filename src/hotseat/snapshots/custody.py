"""One instance's workspace during one epoch: what an agent does with it, on either backend."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hotseat.model.errors import HotseatError
from hotseat.snapshots import workspace
from hotseat.snapshots.code_writes import code_writes
from hotseat.snapshots.folders import empty_folder
from hotseat.snapshots.history import Fenced, History
from hotseat.snapshots.keeping import Saved, Terms
from hotseat.snapshots.memory.folder import MemoryFolder
from hotseat.snapshots.snapshot import MEMORY_LOST, Origin, Snapshot, files_of, memory_of
from hotseat.snapshots.stores.protocol import Layer, SnapshotCorrupt
from hotseat.snapshots.workspace.descent import OPEN_FOLDER
from hotseat.snapshots.workspace.saving import Still
from hotseat.wire.control import InstanceFolder
from hotseat.wire.memory import Order

_FINAL_ALLOWANCE_BYTES = 1 << 30


@dataclass(frozen=True)
class Custody:
    """Keeps nothing between calls but a cache in `scratch`, so another process may take over."""

    history: History
    epoch: int
    folder: InstanceFolder
    scratch: Path

    async def restore(
        self, holder: str, likely: tuple[Layer, ...] = (), memory: dict[str, str] | None = None
    ) -> Saved:
        """Begin the epoch and fill the empty workspace. After a failure that is empty again.

        With `memory`, as in `Terms`, the instance is also given what there is of that.
        """
        # Unpacking need not wait while the epoch is made durable.
        early: dict[tuple[Layer, ...], asyncio.Task[str | None]] = {}
        unpack = self._unpack_files if memory is None else self._unpack_with_memory

        def foresee(layers: tuple[Layer, ...]) -> None:
            if layers and not early:
                early[layers] = asyncio.create_task(unpack(layers))

        try:
            foresee(likely)
            base = await self.history.begin(self.epoch, holder, lambda s: foresee(s.layers))
            if base.layers not in early:
                await self._undo(early.values())
                early = {base.layers: asyncio.create_task(unpack(base.layers))}
            lost = await early[base.layers]
            if memory is not None:
                lost = lost and base.notes.get(MEMORY_LOST, lost)
                woken = bool(base.layers) or not base.from_final
                self._memory.order(Order(facts=memory, woken=woken, lost=lost))
        except BaseException:
            await self._undo(early.values())
            raise
        return Saved(tag=base.tag, saved_at=base.saved_at, workspace_bytes=base.workspace_bytes)

    async def save(self, terms: Terms, still: Still) -> Saved:
        snapshot, saved = await self._save(await self._base(), terms.max_bytes, still)
        return Saved(
            tag=snapshot.tag,
            saved_at=snapshot.saved_at,
            workspace_bytes=saved.workspace_bytes,
            changed=saved.changed,
            sent_bytes=saved.sent_bytes,
            code_writes=await asyncio.to_thread(code_writes, self.folder),
        )

    async def save_for_good(self, terms: Terms) -> Snapshot:
        """Once nothing writes any more. Nobody can delete files now, so the limit is lenient."""
        base = await self._base()
        usual_bytes = max(terms.max_bytes, base.workspace_bytes if base else 0)
        left = self._memory.left()
        notes = {MEMORY_LOST: left.lost or "storing it was cut short"} if left else {}
        # The files first, so that nothing that befalls the memory can cost them.
        files, _ = await self._save(base, 2 * usual_bytes + _FINAL_ALLOWANCE_BYTES, None, notes)
        if left is None or left.lost:
            return files
        try:
            layers = await self._memory.push(self.history.blobs, terms.max_bytes)
            notes = {f"memory.{name}": value for name, value in left.facts.items()}
            return await self._add_to(files, layers, notes)
        except Fenced:
            raise
        except HotseatError as error:
            return await self._add_to(files, (), {MEMORY_LOST: str(error)})

    @property
    def _memory(self) -> MemoryFolder:
        return MemoryFolder(self.folder)

    async def _add_to(
        self, files: Snapshot, layers: tuple[Layer, ...], notes: dict[str, str]
    ) -> Snapshot:
        return await self.history.commit(
            self.epoch,
            files.layers + layers,
            final=True,
            workspace_bytes=files.workspace_bytes,
            notes=notes,
        )

    async def _unpack_with_memory(self, layers: Sequence[Layer]) -> str | None:
        """Says why there is no memory."""
        saved = memory_of(layers)
        unpacking = asyncio.create_task(self._memory.unpack(saved, self.history.blobs))
        try:
            await self._unpack_files(layers)
            return await unpacking
        except workspace.WorkspaceError as error:
            if not saved:
                raise
            lost = f"with it, {error}"  # It may have taken the room that the files need.
        finally:
            unpacking.cancel()
            await asyncio.wait([unpacking])
        await self._memory.clear()
        await self._unpack_files(layers)
        return lost

    async def _unpack_files(self, layers: Sequence[Layer]) -> str | None:
        if layers := files_of(layers):
            # What could once be saved must wake, whatever the limit has become.
            await workspace.restore(
                layers,
                self.history.blobs,
                Path(self.folder.workspace),
                scratch=self.scratch,
                max_bytes=sys.maxsize,
            )
        return None

    async def _undo(self, unpackings: Iterable[asyncio.Task[str | None]]) -> None:
        def empty() -> None:
            root = os.open(self.folder.workspace, OPEN_FOLDER)
            try:
                empty_folder(root)
            finally:
                os.close(root)

        for unpacking in unpackings:
            unpacking.cancel()
            await asyncio.gather(unpacking, return_exceptions=True)
            with contextlib.suppress(OSError):
                await asyncio.to_thread(empty)
            await self._memory.clear()

    async def _base(self) -> Snapshot | None:
        # Before anything is pushed, or a deleted seat's data would be back in the store.
        try:
            highest, base = await self.history.look_up()
        except SnapshotCorrupt:
            highest, base = await self.history.highest_epoch(), None
        if highest > self.epoch:
            raise Fenced(f"epoch {self.epoch} is over: the seat has gone on to epoch {highest}")
        return base

    async def _save(
        self,
        base: Snapshot | None,
        max_bytes: int,
        still: Still | None,
        notes: dict[str, str] | None = None,
    ) -> tuple[Snapshot, workspace.Saved]:
        saved = await workspace.save(
            Path(self.folder.workspace),
            self.history.blobs,
            previous=files_of(base.layers) if base else (),
            scratch=self.scratch,
            max_bytes=max_bytes,
            leave_out=code_names(self.folder),
            still=still,
        )
        final = still is None
        # Memory that it woke with is out of date even where the files are not.
        same = base is not None and not saved.changed and not memory_of(base.layers)
        if base and same and (base.epoch, base.final) == (self.epoch, final):
            return base, saved
        snapshot = await self.history.commit(
            self.epoch,
            saved.layers,
            final=final,
            workspace_bytes=saved.workspace_bytes,
            notes=notes,
        )
        return snapshot, saved


def code_names(folder: InstanceFolder) -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(folder.code)
    return []


async def close_unused(history: History, epoch: int) -> Snapshot | None:
    """For an epoch in which nothing was served: record that nothing was lost. Gives the latest."""
    latest = await history.latest()
    if latest and (latest.epoch, latest.origin) == (epoch, Origin.WOKEN) and latest.from_final:
        with contextlib.suppress(Fenced, SnapshotCorrupt):
            return await history.commit(
                epoch,
                latest.layers,
                final=True,
                workspace_bytes=latest.workspace_bytes,
                notes=latest.notes,
            )
        return await history.latest()
    return latest


async def was_overruled(history: History, epoch: int) -> bool:
    """Whether a fenced epoch was ended on purpose: by a deletion or a restore, not a wake."""
    found = await history.list()
    later = [each for each in found if isinstance(each, Snapshot) and each.epoch > epoch]
    return not found or bool(later and later[-1].origin in (Origin.RESTORED, Origin.FORKED))
