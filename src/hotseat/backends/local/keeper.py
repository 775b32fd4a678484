"""The keeper of stateful seats' workspaces on one machine."""

import asyncio
import contextlib
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from hotseat.backends.local.instances import LocalInstances
from hotseat.backends.local.parking import Parked, kept
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import SeatKey
from hotseat.model.values import from_json, now, to_json
from hotseat.snapshots.history import Fenced
from hotseat.snapshots.keeping import Saved, Terms, require_untouched
from hotseat.snapshots.snapshot import Snapshot
from hotseat.snapshots.stores.protocol import Layer
from hotseat.snapshots.vault import Vault
from hotseat.wire.control import InstanceFolder
from hotseat.wire.memory import Order

if TYPE_CHECKING:  # An installation without state never loads it.
    from hotseat.snapshots.custody import Custody

_LAST_SAVED = "saved.json"


class LocalKeeper:
    """A Keeper. An instance's writes count from when it is advanced to Serving."""

    def __init__(self, instances: LocalInstances, vault: Vault) -> None:
        self._instances = instances
        self._parking = instances.parking
        self._vault = vault
        self._loaded = False

    async def restore(
        self, instance: Instance, terms: Terms, likely: tuple[Layer, ...] = ()
    ) -> Saved:
        assert instance.seat is not None
        await self._load()
        folder, parked = self._instances.folder_of(instance), self._parking.find(instance.seat)
        if parked and parked.epoch != instance.epoch:
            await self._save_parked(instance.seat, parked, terms)
            parked = None
        async with self._instances.holding(instance, Phase.CLAIMED):
            if repeated := _last_saved(folder):
                return repeated
            require_untouched(folder)
            if parked:
                saved = await self._copy(parked, folder)
                if terms.memory is not None:
                    await _pass_memory(parked.folder, folder, terms.memory)
            else:
                custody = await self._custody(instance.seat, instance.epoch, folder)
                self._parking.note_beginning(folder)
                saved = await custody.restore(instance.name, likely, terms.memory)
            _note_saved(folder, saved)
        return saved

    async def memory_lost(self, instance: Instance) -> str | None:
        from hotseat.snapshots.memory.folder import MemoryFolder

        async with self._instances.holding(instance, Phase.SERVING, Phase.DRAINING):
            return MemoryFolder(self._instances.folder_of(instance)).outcome()

    async def save(self, instance: Instance, terms: Terms) -> Saved:
        assert instance.seat is not None
        await self._load()
        folder = self._instances.folder_of(instance)
        custody = await self._custody(instance.seat, instance.epoch, folder)
        async with self._instances.holding(instance, Phase.SERVING, Phase.DRAINING):
            saved = await custody.save(terms, lambda: self._instances.still(instance))
            _note_saved(folder, saved)
        return saved

    async def has_left_workspace(self, seat: SeatKey) -> bool:
        return self._parking.find(seat) is not None

    async def conclude(self, seat: SeatKey, epoch: int, terms: Terms) -> Snapshot | None:
        await self._load()
        from hotseat.snapshots.custody import close_unused

        history = await self._vault.history(seat)
        if parked := self._parking.find(seat):
            latest = await self._save_parked(seat, parked, terms)
        elif self._parking.went_unused(seat, epoch):
            latest = await close_unused(history, epoch)
        else:
            latest = await history.latest()
        self._parking.forget_unused(seat, epoch)
        return latest

    async def discard(self, seat: SeatKey) -> None:
        await self._parking.discard(seat)

    async def _load(self) -> None:
        if not self._loaded:
            await asyncio.to_thread(importlib.import_module, "hotseat.snapshots.custody")
            self._loaded = True

    async def _custody(self, seat: SeatKey, epoch: int, folder: InstanceFolder) -> "Custody":
        from hotseat.snapshots.custody import Custody

        return Custody(await self._vault.history(seat), epoch, folder, kept(folder))

    async def _copy(self, parked: Parked, folder: InstanceFolder) -> Saved:
        from hotseat.snapshots.custody import code_names
        from hotseat.snapshots.workspace.copying import copy

        size_bytes = await copy(
            Path(parked.folder.workspace),
            Path(folder.workspace),
            scratch=kept(folder) / "copy",
            leave_out=code_names(parked.folder),
        )
        # It is about to be the only one.
        await self._parking.sync(folder)
        last = _last_saved(parked.folder) or Saved(tag="", saved_at=now(), workspace_bytes=0)
        return Saved(tag=last.tag, saved_at=last.saved_at, workspace_bytes=size_bytes)

    async def _save_parked(self, seat: SeatKey, parked: Parked, terms: Terms) -> Snapshot | None:
        from hotseat.snapshots.custody import was_overruled

        custody = await self._custody(seat, parked.epoch, parked.folder)
        latest: Snapshot | None
        try:
            latest = await custody.save_for_good(terms)
        except Fenced as error:
            if not await was_overruled(custody.history, parked.epoch):
                raise Fenced(
                    f"{error}, as another installation has woken it; the files that it had here "
                    f"are in {self._parking.set_aside(seat)}, from where "
                    '"hotseat snapshot import" can bring them back'
                ) from None
            latest = await custody.history.latest()
        self._parking.drop(seat)
        return latest


async def _pass_memory(old: InstanceFolder, new: InstanceFolder, facts: dict[str, str]) -> None:
    from hotseat.snapshots.memory.folder import MemoryFolder

    memory = MemoryFolder(new)
    memory.order(Order(facts=facts, woken=True, lost=await memory.take_from(MemoryFolder(old))))


def _last_saved(folder: InstanceFolder) -> Saved | None:
    with contextlib.suppress(OSError, ValueError):
        return from_json((kept(folder) / _LAST_SAVED).read_bytes(), Saved)
    return None


def _note_saved(folder: InstanceFolder, saved: Saved) -> None:
    with contextlib.suppress(OSError):
        (kept(folder) / _LAST_SAVED).write_bytes(to_json(saved))
