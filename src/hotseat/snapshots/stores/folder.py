"""A store in a folder of this machine, with an OCI image layout for each repository."""

import contextlib
import functools
import hashlib
import itertools
import os
from collections.abc import AsyncIterator, Collection, Iterator
from pathlib import Path

from hotseat.snapshots.stores.folder_index import FolderIndex
from hotseat.snapshots.stores.folder_root import FolderRoot
from hotseat.snapshots.stores.layout import Layout
from hotseat.snapshots.stores.protocol import Index, Layer, Repository, SnapshotCorrupt, Written

_PIECE_BYTES = 4 * 1024 * 1024
_LAYOUTS_AT_ONCE = 100


class FolderStore:
    """A SnapshotStore. Any number of processes may use one folder."""

    def __init__(self, path: Path, marker: str | None = None) -> None:
        self._root = FolderRoot(path, marker)
        self.name = self._root.name

    async def marker(self) -> str | None:
        return await self._root.run(self._root.marker)

    async def create_marker(self) -> str:
        return await self._root.run(self._root.create_marker)

    def expect(self, marker: str) -> None:
        self._root.expected = marker

    def repository(self, name: str) -> Repository:
        return _FolderRepository(self._root, name)

    def index(self, name: str) -> Index:
        return FolderIndex(self._root, name)

    async def collect_garbage(self) -> None:
        layouts = self._layouts()

        def sweep_some() -> bool:
            some = list(itertools.islice(layouts, _LAYOUTS_AT_ONCE))
            for layout in some:
                with contextlib.suppress(SnapshotCorrupt):
                    layout.remove((), unsaved=False)
            return bool(some)

        while await self._root.write(sweep_some):
            pass

    async def close(self) -> None:
        await self._root.close()

    def _layouts(self) -> Iterator[Layout]:
        for path, folders, files in os.walk(self._root.path):
            if "oci-layout" in files:
                folders.clear()
                yield Layout(self._root.path, os.path.relpath(path, self._root.path))


class _FolderRepository:
    conditional = True
    in_doubt = ()

    def __init__(self, root: FolderRoot, name: str) -> None:
        self.name = name
        self._root = root
        self._layout = Layout(root.path, name)

    def reference(self, tag: str) -> str:
        return f"oci:{self._layout.path}:{tag}"

    async def has(self, digest: str) -> bool:
        return await self._root.write(lambda: self._layout.pin(digest))

    async def push(self, layer: Layer, data: bytes | Path) -> None:
        await self._root.write(lambda: self._layout.add(layer, data))

    async def pull(self, layer: Layer) -> AsyncIterator[bytes]:
        path, digest = self._layout.blob(layer.digest), hashlib.sha256()

        # Opened for each piece, so that a reader who stops early leaves nothing to close.
        def piece_at(offset: int) -> bytes:
            try:
                with path.open("rb") as file:
                    size = os.fstat(file.fileno()).st_size
                    file.seek(offset)
                    piece = file.read(min(_PIECE_BYTES, layer.size - offset))
            except FileNotFoundError:
                raise SnapshotCorrupt(f"{path} is missing; restore an older snapshot") from None
            digest.update(piece)
            last = offset + _PIECE_BYTES >= layer.size
            if size != layer.size or (last and f"sha256:{digest.hexdigest()}" != layer.digest):
                raise SnapshotCorrupt(
                    f"{path} does not match its digest; restore an older snapshot"
                )
            return piece

        for offset in range(0, layer.size or 1, _PIECE_BYTES):
            if piece := await self._root.read(functools.partial(piece_at, offset)):
                yield piece

    async def tags(self) -> frozenset[str]:
        return frozenset(await self._root.read(self._layout.entries))

    async def get(self, tag: str) -> bytes | None:
        return await self._root.read(lambda: self._layout.manifest(tag))

    async def digest(self, tag: str) -> str | None:
        entry = (await self._root.read(self._layout.entries)).get(tag)
        return entry.digest if entry else None

    async def put(self, tag: str, manifest: bytes, seen: frozenset[str]) -> Written:
        return await self._root.write(lambda: self._layout.put(tag, manifest, seen))

    async def alias(self, tag: str, manifest: bytes) -> None:
        await self._root.write(lambda: self._layout.put(tag, manifest, None))

    async def link(self, layer: Layer, source: str) -> bool:
        other = Layout(self._root.path, source)
        return await self._root.write(lambda: self._layout.link(layer, other))

    async def remove(self, digests: Collection[str], *, unsaved: bool = False) -> bool:
        await self._root.write(lambda: self._layout.remove(digests, unsaved))
        return True
