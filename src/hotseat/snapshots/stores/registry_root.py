"""Hotseat's part of a registry: its marker, and the bound on every call to it."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from hotseat.snapshots.registry import Damaged, DeletionRefused, Registry
from hotseat.snapshots.registry_transport import RESTART_SECONDS, Logins, RegistryError
from hotseat.snapshots.stores import registry_marker
from hotseat.snapshots.stores.marker import require_marker
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable
from hotseat.snapshots.together import both
from hotseat.wire.agent_calls import StoreAccess

T = TypeVar("T")

_SLOWEST_BYTES_PER_SECOND = 128 * 1024


class RegistryRoot:
    def __init__(self, access: StoreAccess, logins: Logins | None, patience_seconds: float) -> None:
        self.client = Registry(access.registry, logins, min(RESTART_SECONDS, patience_seconds / 2))
        self.address = f"{access.registry.host}/{access.prefix}".removesuffix("/")
        self.name = f"the snapshot store {self.address}"
        self.expected = access.marker
        self._prefix = access.prefix
        self._patience_seconds = patience_seconds

    def path(self, repository: str) -> str:
        return f"{self._prefix}/{repository}".removeprefix("/")

    async def call(self, work: Awaitable[T], upload_bytes: int = 0) -> T:
        """One call of the client's, with its retries."""
        seconds = self._patience_seconds + upload_bytes / _SLOWEST_BYTES_PER_SECOND
        try:
            async with asyncio.timeout(seconds):
                return await work
        except TimeoutError:
            raise SnapshotUnavailable(
                f"{self.name} did not answer within {seconds:.0f} s; check the registry"
            ) from None
        except (RegistryError, OSError) as error:
            raise SnapshotUnavailable(str(error)) from None

    async def verified(self, work: Awaitable[T], reference: str) -> T:
        """A call that reads by digest. Only the right store can show a snapshot to be corrupt."""

        async def outcome() -> T | Damaged:
            try:
                return await work
            except Damaged as error:
                return error

        result = await self.call(outcome())
        if isinstance(result, Damaged):
            await self.check()
            raise SnapshotCorrupt(f"{reference} is damaged: {result}; restore an older snapshot")
        return result

    async def tags(self, path: str, after: str = "", limit: int | None = None) -> list[str]:
        _, tags = await both(self.check(), self.call(self.client.tags(path, after, limit)))
        if not tags:
            # The store may have been emptied between the two answers.
            await self.check()
        return tags

    async def delete(self, path: str, digest: str) -> bool:
        async def allowed() -> bool:
            try:
                await self.client.delete_manifest(path, digest)
            except DeletionRefused:
                return False
            return True

        return await self.call(allowed())

    async def marker(self) -> str | None:
        return await self.call(registry_marker.read(self.client, self.path("marker"), self.name))

    async def create_marker(self) -> str:
        if self.expected is not None:
            await self.check()
            return self.expected
        path = self.path("marker")
        return await self.marker() or await self.call(
            registry_marker.create(self.client, path, self.name)
        )

    async def check(self) -> None:
        require_marker(self.name, await self.marker(), self.expected)
