"""A stateful pod's workspace, from its restore to the save with which the pod ends.

Slow to import, so only a pod that is given an epoch does.
"""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from hotseat.agent.pod_processes import Writers
from hotseat.model.declared import Value
from hotseat.model.errors import HotseatError, InstanceGone
from hotseat.model.keys import SeatKey
from hotseat.model.values import from_json, to_json
from hotseat.snapshots import stillness
from hotseat.snapshots.custody import Custody, close_unused
from hotseat.snapshots.history import Fenced, History
from hotseat.snapshots.keeping import Saved, Terms, require_untouched
from hotseat.snapshots.memory.folder import MemoryFolder
from hotseat.snapshots.stores.registry import RegistryStore
from hotseat.wire.agent_calls import Login, StoreAccess
from hotseat.wire.control import InstanceFolder
from hotseat.wire.keep_calls import Charge, unseal
from hotseat.wire.pods import DUTY_RECORD, STOPPING_MARK

_LOOK_SECONDS = 1
_FIRST_RETRY_SECONDS = 0.25
_LAST_RETRY_SECONDS = 5
# An epoch in which nothing was served has nothing to lose, and must not hold up the next.
_UNUSED_SECONDS = 10

log = logging.getLogger(__name__)


class _Duty(Value, frozen=True, kw_only=True):
    """What an agent that is started again must know. It holds no credential."""

    seat: SeatKey
    epoch: int
    key: bytes
    max_bytes: int
    served: bool = False
    done: bool = False


class PodWorkspace:
    """`state` is the agent's own folder. The app gets `app_seconds` to stop when the pod does."""

    def __init__(
        self,
        folder: InstanceFolder,
        state: Path,
        holder: str,
        app_seconds: float,
        app_runs: Callable[[], Awaitable[bool]],
    ) -> None:
        self._folder = folder
        self._state = state
        self._holder = holder
        self._app_seconds = app_seconds
        self._app_runs = app_runs
        self._writers = Writers(folder.workspace)
        self._duty: _Duty | None = None
        self._access: StoreAccess | None = None
        self._store: RegistryStore | None = None
        self._informed = asyncio.Event()
        self._restored: Saved | None = None
        self._transfer: asyncio.Task[Saved] | None = None
        self._terminated = asyncio.Event()
        self._leaving = False
        self._life: asyncio.Task[None] | None = None

    def resume(self) -> None:
        """In an agent that was started again. Its credentials come with the next call."""
        self._duty = from_json((self._state / DUTY_RECORD).read_bytes(), _Duty)
        stillness.send(self._writers.pids(), signal.SIGCONT)
        self._life = asyncio.create_task(self._live())

    async def restore(self, charge: Charge) -> Saved:
        if self._duty is None:
            assert charge.key is not None
            assert charge.max_bytes is not None
            self._writers.require_in_reach()
            require_untouched(self._folder)
            self._record(
                _Duty(
                    seat=charge.seat, epoch=charge.epoch, key=charge.key, max_bytes=charge.max_bytes
                )
            )
            self._life = asyncio.create_task(self._live())
        await self.refresh(charge)

        async def fill() -> Saved:
            self._restored = self._restored or await self._custody().restore(
                self._holder, memory=charge.memory
            )
            return self._restored

        return await self._in_turn(fill)

    async def recall(self, charge: Charge) -> str:
        await self.refresh(charge)
        return MemoryFolder(self._folder).outcome() or ""

    async def save(self, charge: Charge) -> Saved:
        await self.refresh(charge)
        if not (self._duty and self._duty.served):
            raise InstanceGone("its pod has not been assigned")
        return await self._in_turn(
            lambda: self._custody().save(self._terms(), lambda: stillness.still(self._writers.pids))
        )

    async def refresh(self, charge: Charge) -> None:
        duty = self._duty
        if duty is None or (duty.seat, duty.epoch) != (charge.seat, charge.epoch):
            raise InstanceGone("its pod does not have this epoch's workspace")
        access = unseal(charge.sealed_store, duty.key)
        if charge.max_bytes not in (None, duty.max_bytes):
            self._record(replace(duty, max_bytes=charge.max_bytes))
        known, self._access, old = self._access, access, self._store
        if known is None or _without_login(known) != _without_login(access):
            self._store = RegistryStore(access, logins=self._login)
            self._informed.set()
            if old is not None:
                await old.close()

    def require_restored(self, seat: SeatKey | None, epoch: int) -> None:
        duty = self._duty
        if not (self._restored and duty and (duty.seat, duty.epoch) == (seat, epoch)):
            raise InstanceGone("its workspace has not been restored")

    def count_writes(self) -> None:
        """Raises InstanceGone if it is too late for that."""
        assert self._duty is not None
        self._require_staying()
        self._record(replace(self._duty, served=True))

    async def finish(self) -> None:
        """After SIGTERM. Returns once nothing is left to save, which may be never."""
        self._terminated.set()
        if self._life is not None:
            await self._life
        if self._store is not None:
            await self._store.close()

    async def _in_turn(self, work: Callable[[], Coroutine[Any, Any, Saved]]) -> Saved:
        """It goes on if its caller has left, and another may have called meanwhile."""
        while self._transfer and not self._transfer.done():
            await asyncio.wait([self._transfer])
        self._require_staying()
        self._transfer = transfer = asyncio.create_task(work())
        await asyncio.wait([transfer])
        if transfer.cancelled():
            self._require_staying()
        return transfer.result()

    def _require_staying(self) -> None:
        if self._leaving:
            raise InstanceGone("its pod is being stopped")

    async def _live(self) -> None:
        since = await self._until_stopping()
        self._leaving = True
        if self._transfer and self._transfer.cancel():
            await asyncio.wait([self._transfer])
        await stillness.end(self._writers.pids, max(since + self._app_seconds - time.time(), 0))
        assert self._duty is not None
        if self._duty.done:
            return
        if self._duty.served:
            await self._insist(lambda: self._custody().save_for_good(self._terms()))
        else:
            epoch = self._duty.epoch
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_UNUSED_SECONDS):
                    await self._insist(lambda: close_unused(self._custody().history, epoch))
        with contextlib.suppress(HotseatError):
            self._record(replace(self._duty, done=True))

    async def _until_stopping(self) -> float:
        """Gives the time at which the app was told to stop."""
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._terminated.wait(), _LOOK_SECONDS)
            with contextlib.suppress(FileNotFoundError):
                return (self._state / STOPPING_MARK).stat().st_mtime
            if self._terminated.is_set() or not (await self._app_runs() or self._writers.pids()):
                return time.time()

    async def _insist(self, save: Callable[[], Awaitable[object]]) -> None:
        if not self._informed.is_set():
            log.warning("the workspace is not saved until a controller describes the store")
            await self._informed.wait()
        pause, said = _FIRST_RETRY_SECONDS, ""
        while True:
            try:
                await save()
                return
            except Fenced as error:
                log.warning("the workspace is discarded: %s", error)
                return
            except Exception as error:  # Whatever it is, giving up would lose the workspace.
                if str(error) != said:
                    said, foreseen = str(error), isinstance(error, HotseatError)
                    log.warning("the workspace is not saved yet: %s", said, exc_info=not foreseen)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LAST_RETRY_SECONDS)

    def _custody(self) -> Custody:
        assert self._duty is not None
        assert self._store is not None
        history = History(self._store, self._duty.seat)
        return Custody(history, self._duty.epoch, self._folder, self._state)

    def _terms(self) -> Terms:
        assert self._duty is not None
        return Terms(max_bytes=self._duty.max_bytes)

    async def _login(self) -> Login | None:
        return self._access.registry.login if self._access else None

    def _record(self, duty: _Duty) -> None:
        draft = self._state / f"{DUTY_RECORD}.draft"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(to_json(duty))
            draft.replace(self._state / DUTY_RECORD)
        except OSError as error:
            raise HotseatError(f"the pod's agent cannot write to its volume: {error}") from None
        self._duty = duty


def _without_login(access: StoreAccess) -> StoreAccess:
    return replace(access, registry=replace(access.registry, login=None))
