"""The workspaces that outlive their instances, until a snapshot of each is confirmed.

A stateful instance's folder has `kept/`, with a transfer's scratch and these marks:

    begun    it set out to begin its epoch in the store
    served   its writes count; holds the id of that boot
    synced   the restored files have reached the disk, so that they outlast a power cut

At its release, a folder with `served` is renamed to `workspaces/SEAT-EPOCH`. One with only `begun`
leaves the empty file `workspaces/SEAT-EPOCH.unused`.
"""

import asyncio
import contextlib
import ctypes
import logging
import os
import re
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hotseat.backends.local.processes import boot_id
from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.errors import HotseatError
from hotseat.model.instances import Instance
from hotseat.model.keys import SeatKey
from hotseat.reconcile.tasks import Tasks
from hotseat.snapshots.folders import remove_tree
from hotseat.wire.control import InstanceFolder

_PARKED = re.compile(r"([0-9a-f]{32})-([0-9]+)")
_TRASH = "trash-"
# One sync covers every wake since the last, and most short visits are over before it.
_SYNC_SECONDS = 5

log = logging.getLogger(__name__)


class Parked(NamedTuple):
    folder: InstanceFolder
    epoch: int


def kept(folder: InstanceFolder) -> Path:
    return Path(folder.root, "kept")


class Parking:
    """Its changes raise HotseatError."""

    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self._epochs: dict[str, int] = {}  # by the seat's digest
        # Each instance's folder, and where that is once it is parked.
        self._unsynced: list[InstanceFolder] = []
        self._tasks = Tasks()

    def __len__(self) -> int:
        return len(self._epochs)

    def recover(self) -> None:
        for path in sorted(self._state.workspaces.glob("*")):
            if path.name.startswith(_TRASH):
                self._tasks.start(asyncio.to_thread(remove_tree, path))
            elif match := _PARKED.fullmatch(path.name):
                if self._is_whole(InstanceFolder(path)):
                    self._epochs[match[1]] = int(match[2])
                    self._sync_soon(InstanceFolder(path))
                else:
                    self._distrust(InstanceFolder(path), path.name)

    def adopt(self, instance: Instance, folder: InstanceFolder) -> None:
        """Finish what `count_writes` began."""
        if (kept(folder) / "served").exists() and self._is_whole(folder):
            self._take_over(instance, folder)

    async def close(self) -> None:
        await self._tasks.close()
        await self._sync_pending()

    def find(self, seat: SeatKey) -> Parked | None:
        epoch = self._epochs.get(seat.digest())
        return None if epoch is None else Parked(InstanceFolder(self._place(seat, epoch)), epoch)

    def note_beginning(self, folder: InstanceFolder) -> None:
        with _changing():
            # Now, so that a release takes only renames, which a full disk allows.
            self._state.workspaces.mkdir(mode=0o700, exist_ok=True)
            kept(folder).mkdir(exist_ok=True)
            (kept(folder) / "begun").touch()

    def note_synced(self, folder: InstanceFolder) -> None:
        with _changing():
            kept(folder).mkdir(exist_ok=True)
            (kept(folder) / "synced").touch()

    async def sync(self, folder: InstanceFolder) -> None:
        with _changing():
            await asyncio.to_thread(_sync_disk, self._state.root)
            self.note_synced(folder)

    def count_writes(self, instance: Instance, folder: InstanceFolder) -> None:
        """From now on this workspace is the seat's state, in place of a parked one."""
        with _changing():
            kept(folder).mkdir(exist_ok=True)
            (draft := kept(folder) / "serving").write_text(boot_id())
            draft.rename(kept(folder) / "served")
        self._take_over(instance, folder)

    def take(self, instance: Instance | None, folder: InstanceFolder) -> None:
        """Keep what matters of a folder that is about to be removed. No process may be left."""
        seat = instance.seat if instance and instance.epoch else None
        if not (kept(folder) / "served").exists():
            if instance and seat and (kept(folder) / "begun").exists():
                with _changing():
                    self._state.workspaces.mkdir(mode=0o700, exist_ok=True)
                    (kept(folder) / "begun").rename(self._unused(seat, instance.epoch))
        elif os.path.islink(folder.workspace) or not os.path.isdir(folder.workspace):
            log.warning("the workspace in %s has been removed", folder.root)
        elif not (instance and seat):
            self._distrust(folder, os.path.basename(folder.root))
        elif not self._is_whole(folder):
            self._distrust(folder, self._place(seat, instance.epoch).name)
        else:
            self.drop(seat)
            with _changing():
                self._state.workspaces.mkdir(mode=0o700, exist_ok=True)
                os.rename(folder.root, self._place(seat, instance.epoch))
            self._epochs[seat.digest()] = instance.epoch

    def went_unused(self, seat: SeatKey, epoch: int) -> bool:
        return self._unused(seat, epoch).exists()

    def forget_unused(self, seat: SeatKey, epoch: int) -> None:
        with _changing():
            self._unused(seat, epoch).unlink(missing_ok=True)

    def drop(self, seat: SeatKey) -> None:
        if parked := self.find(seat):
            # Half removed under its own name, it would be saved as the seat's state.
            trash = self._state.workspaces / f"{_TRASH}{secrets.token_hex(8)}"
            with _changing(), contextlib.suppress(FileNotFoundError):
                os.rename(parked.folder.root, trash)
            del self._epochs[seat.digest()]
            self._tasks.start(asyncio.to_thread(remove_tree, trash))

    def set_aside(self, seat: SeatKey) -> Path:
        """Leave a parked workspace to a person, and say where."""
        parked = self.find(seat)
        assert parked is not None
        place = self._set_aside(parked.folder, os.path.basename(parked.folder.root))
        del self._epochs[seat.digest()]
        return place

    async def discard(self, seat: SeatKey) -> None:
        def remove_the_rest() -> None:
            for folder in (self._state.workspaces, self._state.set_aside):
                for path in folder.glob(f"{seat.digest()}-*"):
                    remove_tree(path)

        self.drop(seat)
        await asyncio.to_thread(remove_the_rest)

    def _take_over(self, instance: Instance, folder: InstanceFolder) -> None:
        assert instance.seat is not None
        self.drop(instance.seat)
        self._sync_soon(folder, InstanceFolder(self._place(instance.seat, instance.epoch)))

    def _place(self, seat: SeatKey, epoch: int) -> Path:
        return self._state.workspaces / f"{seat.digest()}-{epoch}"

    def _unused(self, seat: SeatKey, epoch: int) -> Path:
        return self._place(seat, epoch).with_suffix(".unused")

    def _is_whole(self, folder: InstanceFolder) -> bool:
        with contextlib.suppress(OSError):
            marks = kept(folder)
            return (marks / "synced").exists() or (marks / "served").read_text() == boot_id()
        return False

    def _distrust(self, folder: InstanceFolder, name: str) -> None:
        log.warning(
            "a workspace may have been damaged as the machine went down, so its seat wakes from "
            "its last snapshot; the files are in %s",
            self._set_aside(folder, name),
        )

    def _set_aside(self, folder: InstanceFolder, name: str) -> Path:
        place = self._state.set_aside / f"{name}-{secrets.token_hex(4)}"
        with _changing():
            place.parent.mkdir(mode=0o700, exist_ok=True)
            os.rename(folder.root, place)
        return Path(InstanceFolder(place).workspace)

    def _sync_soon(self, *places: InstanceFolder) -> None:
        async def later() -> None:
            await asyncio.sleep(_SYNC_SECONDS)
            await self._sync_pending()

        if not self._unsynced:
            self._tasks.start(later())
        self._unsynced += places

    async def _sync_pending(self) -> None:
        places, self._unsynced = self._unsynced, []

        def lacking() -> list[Path]:
            marks = (kept(place) for place in places)
            return [m for m in marks if (m / "served").exists() and not (m / "synced").exists()]

        if lacking():
            with contextlib.suppress(OSError):
                await asyncio.to_thread(_sync_disk, self._state.root)
                for marks in lacking():
                    (marks / "synced").touch()


@contextlib.contextmanager
def _changing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HotseatError(
            f"cannot keep a workspace in the state folder: {error}; check its disk"
        ) from None


def _sync_disk(path: Path) -> None:
    if sys.platform != "linux":
        os.sync()
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)
