"""The keeper of stateful seats' workspaces on Kubernetes, where each pod's agent does the work."""

import asyncio
import contextlib

import aiohttp
from msgspec.structs import replace

from hotseat.controller.agent_line import AgentLine, audience_of
from hotseat.model.errors import HotseatError, InstanceGone
from hotseat.model.instances import Instance, Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.text import visible
from hotseat.model.values import from_json, to_json
from hotseat.reconcile.cache import Cache
from hotseat.reconcile.tasks import Tasks
from hotseat.snapshots import code_writes
from hotseat.snapshots.keeping import Saved, Terms
from hotseat.snapshots.keeping_errors import error_of
from hotseat.snapshots.snapshot import Snapshot
from hotseat.snapshots.stores.protocol import Layer
from hotseat.snapshots.vault import Vault
from hotseat.wire.agent_calls import Failure
from hotseat.wire.keep_calls import RECALL, REFRESH, RESTORE, SAVE, Charge, seal
from hotseat.wire.keyring import Keyring
from hotseat.wire.memory import MAX_REASON_CHARACTERS

# An agent bounds each of its calls to the store. These are for an agent that has fallen silent.
_TRANSFER_SECONDS = 600
_SLOWEST_BYTES_PER_SECOND = 4 * 1024 * 1024
_REFRESH_SECONDS = 5
_REMINDER_SECONDS = 10


class PodKeeper:
    """A Keeper. A pod saves its workspace for good by itself, and leaves nothing behind."""

    def __init__(self, keys: Keyring, vault: Vault) -> None:
        self._keys = keys
        self._vault = vault
        self._line = AgentLine(keys)
        self._tasks = Tasks()
        self._calls: dict[asyncio.Timeout, Key] = {}

    async def restore(
        self, instance: Instance, terms: Terms, likely: tuple[Layer, ...] = ()
    ) -> Saved:
        return await self._transfer(instance, RESTORE, terms)

    async def memory_lost(self, instance: Instance) -> str | None:
        answer = await self._call(instance, RECALL, None, _REFRESH_SECONDS)
        try:
            lost = from_json(answer, str)
        except (ValueError, RecursionError):
            raise InstanceGone("its agent gave an answer that cannot be read") from None
        return visible(lost[:MAX_REASON_CHARACTERS]) or None

    async def save(self, instance: Instance, terms: Terms) -> Saved:
        return await self._transfer(instance, SAVE, terms)

    async def has_left_workspace(self, seat: SeatKey) -> bool:
        return False

    async def conclude(self, seat: SeatKey, epoch: int, terms: Terms) -> Snapshot | None:
        return await (await self._vault.history(seat)).latest()

    async def discard(self, seat: SeatKey) -> None:
        return

    async def refresh(self, instance: Instance) -> None:
        """Make sure that a pod's agent has what its last save needs. Raises HotseatError."""
        await self._call(instance, REFRESH, None, _REFRESH_SECONDS)

    def follow(self, instances: Cache[Key, Instance]) -> None:
        """A draining pod may wait for the store for longer than its credentials last. One that
        went with its node closes no connection, and a call to it holds its seat's lock."""
        reminders: dict[Key, asyncio.Task[None]] = {}

        async def remind(instance: Instance) -> None:
            while True:
                await asyncio.sleep(_REMINDER_SECONDS)
                with contextlib.suppress(HotseatError):
                    await self.refresh(instance)

        def changed(old: Instance | None, new: Instance | None) -> None:
            if new and new.epoch and new.phase is Phase.DRAINING and new.key not in reminders:
                reminders[new.key] = self._tasks.start(remind(new))
            elif old and not new:
                if reminder := reminders.pop(old.key, None):
                    reminder.cancel()
                for limit, key in self._calls.items():
                    if key == old.key and not limit.expired():
                        limit.reschedule(0)

        instances.listen(changed)

    async def close(self) -> None:
        await self._tasks.close()
        await self._line.close()

    async def _transfer(self, instance: Instance, action: str, terms: Terms) -> Saved:
        seconds = _TRANSFER_SECONDS + terms.max_bytes / _SLOWEST_BYTES_PER_SECOND
        answer = await self._call(instance, action, terms, seconds)
        try:
            saved = from_json(answer, Saved)
        except (ValueError, RecursionError):
            saved = None
        if saved is None or saved.saved_at.tzinfo is None:
            raise InstanceGone("its agent gave an answer that cannot be read")
        names = saved.code_writes[: code_writes.MAX_NAMES]
        shown = tuple(visible(name[: code_writes.MAX_NAME_CHARACTERS]) for name in names)
        return replace(saved, tag=visible(saved.tag[:128]), code_writes=shown)

    async def _call(
        self, instance: Instance, action: str, terms: Terms | None, seconds: float
    ) -> bytes:
        assert instance.seat is not None
        if not instance.host:
            raise InstanceGone("its pod has no address")
        key = self._keys.trusted_by(instance.key_id).secret_for(audience_of(instance))
        charge = Charge(
            seat=instance.seat,
            epoch=instance.epoch,
            sealed_store=seal(await self._vault.access(instance.pool.namespace), key),
            max_bytes=terms.max_bytes if terms else None,
            memory=terms.memory if terms else None,
            key=key if action == RESTORE else None,
        )
        limit = asyncio.timeout(seconds)
        self._calls[limit] = instance.key
        try:
            async with limit:
                status, answer = await self._line.post(instance, action, to_json(charge))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise InstanceGone(f"its agent cannot be reached ({type(error).__name__})") from None
        finally:
            del self._calls[limit]
        if status == 200:
            return answer
        try:
            failure = from_json(answer, Failure)
        except (ValueError, RecursionError):
            raise InstanceGone(f"its agent answered {status}") from None
        if not failure.kind:  # As from an agent of a release that keeps no state.
            raise InstanceGone(f"its agent refused: {failure.summary}")
        raise error_of(failure)
