"""A store in an OCI registry."""

import contextlib
from collections.abc import AsyncIterator, Collection
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from hotseat.snapshots.credential_helper import CredentialHelper
from hotseat.snapshots.docker_config import helper_for
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.registry_transport import Logins
from hotseat.snapshots.registry_url import parse_store
from hotseat.snapshots.stores.protocol import Index, Layer, Repository, Written
from hotseat.snapshots.stores.registry_index import RegistryIndex
from hotseat.snapshots.stores.registry_root import RegistryRoot
from hotseat.snapshots.together import both
from hotseat.wire.agent_calls import StoreAccess

PATIENCE_SECONDS = 20

_MAX_DOUBTS = 10_000


class RegistryStore:
    """A SnapshotStore. A call gives up after `patience_seconds`, an upload later by its size."""

    def __init__(
        self,
        access: StoreAccess,
        *,
        logins: Logins | None = None,
        patience_seconds: float = PATIENCE_SECONDS,
    ) -> None:
        self._access = access
        self._root = RegistryRoot(access, logins, patience_seconds)
        self.name = self._root.name
        # Repository and tag, oldest first.
        self._doubts: dict[tuple[str, str], None] = {}

    @classmethod
    def at(
        cls,
        url: str,
        docker_config: bytes | None = None,
        ca: bytes | None = None,
        *,
        marker: str | None = None,
        run_helpers: bool = False,
    ) -> Self:
        """From `--registry` and its options. Raises InvalidInput.

        `run_helpers` is only for a Docker config that was written on and for this machine.
        """
        access = parse_store(url, docker_config, ca)
        helper = helper_for(docker_config, access.registry.host) if run_helpers else None
        return cls(
            replace(access, marker=marker),
            logins=CredentialHelper(*helper).login if helper else None,
        )

    @property
    def access(self) -> StoreAccess:
        """What another process needs to open this store. It holds credentials, but no helper's."""
        return replace(self._access, marker=self._root.expected)

    async def marker(self) -> str | None:
        return await self._root.marker()

    async def create_marker(self) -> str:
        return await self._root.create_marker()

    def expect(self, marker: str) -> None:
        self._root.expected = marker

    def repository(self, name: str) -> Repository:
        return _RegistryRepository(self._root, name, self._doubts)

    def index(self, name: str) -> Index:
        return RegistryIndex(self._root, name)

    async def collect_garbage(self) -> None:
        """A registry frees blobs by its own means, for which OCI has no call."""

    async def close(self) -> None:
        await self._root.client.close()


class _RegistryRepository:
    conditional = False

    def __init__(self, root: RegistryRoot, name: str, doubts: dict[tuple[str, str], None]) -> None:
        self.name = name
        self._root = root
        self._client = root.client
        self._path = root.path(name)
        self._address = f"docker://{root.address}/{name}"
        self._doubts = doubts

    @property
    def in_doubt(self) -> Collection[str]:
        return [tag for name, tag in self._doubts if name == self.name]

    def reference(self, tag: str) -> str:
        return f"{self._address}:{tag}"

    async def has(self, digest: str) -> bool:
        return await self._root.call(self._client.has_blob(self._path, digest))

    async def push(self, layer: Layer, data: bytes | Path) -> None:
        _, there = await both(self._root.check(), self.has(layer.digest))
        if not there:
            await self._root.call(self._client.upload_blob(self._path, layer, data), layer.size)

    async def pull(self, layer: Layer) -> AsyncIterator[bytes]:
        async with contextlib.aclosing(self._client.blob(self._path, layer)) as pieces:
            while piece := await self._root.verified(anext(pieces, b""), self._address):
                yield piece

    async def tags(self) -> frozenset[str]:
        return frozenset(await self._root.tags(self._path))

    async def get(self, tag: str) -> bytes | None:
        reading = self._client.manifest_bytes(self._path, tag)
        return await self._root.verified(reading, self.reference(tag))

    async def digest(self, tag: str) -> str | None:
        return await self._root.call(self._client.manifest_digest(self._path, tag))

    async def put(self, tag: str, manifest: bytes, seen: frozenset[str]) -> Written:
        if len(self._doubts) >= _MAX_DOUBTS:
            del self._doubts[next(iter(self._doubts))]
        self._doubts[self.name, tag] = None
        await self._root.call(self._client.put_manifest(self._path, tag, manifest))
        tags, stored = await both(
            self.tags(), self._root.call(self._client.manifest_bytes(self._path, tag))
        )
        if tag in tags:
            self._doubts.pop((self.name, tag), None)
        return Written(digest_of(stored) if stored else None, tags)

    async def alias(self, tag: str, manifest: bytes) -> None:
        await self._root.call(self._client.put_manifest(self._path, tag, manifest))

    async def link(self, layer: Layer, source: str) -> bool:
        await self._root.check()
        origin = self._root.path(source)
        return await self._root.call(self._client.mount_blob(self._path, layer.digest, origin))

    async def remove(self, digests: Collection[str], *, unsaved: bool = False) -> bool:
        if digests:
            await self._root.check()
        for digest in digests:
            if not await self._root.delete(self._path, digest):
                return False
        return True
