"""An index as a repository with one tag for each name, which needs no `_catalog`."""

from hotseat.snapshots.stores.registry_root import RegistryRoot

_TYPE = "application/vnd.hotseat.index.v1"
_NAME = "dev.hotseat.index.name"
_NOTE = "dev.hotseat.index.note"


class RegistryIndex:
    def __init__(self, root: RegistryRoot, name: str) -> None:
        self._root = root
        self._client = root.client
        self._path = root.path(name)

    async def names(self, after: str = "", limit: int | None = None) -> list[str]:
        return await self._root.tags(self._path, after, limit)

    async def read(self, name: str) -> str | None:
        found = await self._root.call(self._client.manifest(self._path, name))
        return (found.manifest.annotations or {}).get(_NOTE, "") if found else None

    async def add(self, name: str, note: str = "") -> None:
        if await self.read(name) is None:
            await self._root.check()
            # With its name, or deleting one entry's manifest would take others' tags along.
            notes = {_NAME: name, _NOTE: note}
            await self._root.call(self._client.put_artifact(self._path, name, _TYPE, (), notes))

    async def remove(self, name: str) -> None:
        if digest := await self._root.call(self._client.manifest_digest(self._path, name)):
            await self._root.check()
            await self._root.delete(self._path, digest)
