"""Where uploaded code is put."""

from __future__ import annotations

import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from hotseat.agent.archives import Archives
from hotseat.model.errors import InvalidInput
from hotseat.model.reports import StoredCode

if TYPE_CHECKING:
    from hotseat.snapshots.code_artifact import CodeRegistry


class CodeShelf(Protocol):
    async def find(self, sha256: str) -> StoredCode | None:
        """If it is there, it will stay for long enough to be applied."""

    async def store(self, sha256: str, pieces: AsyncIterator[bytes]) -> StoredCode:
        """Raises InvalidInput if the bytes have another digest."""


class FolderShelf:
    def __init__(self, archives: Archives) -> None:
        self._archives = archives

    async def find(self, sha256: str) -> StoredCode | None:
        return StoredCode(sha256=sha256) if self._archives.refresh(sha256) else None

    async def store(self, sha256: str, pieces: AsyncIterator[bytes]) -> StoredCode:
        await self._archives.receive(sha256, pieces)
        return StoredCode(sha256=sha256)


class RegistryShelf:
    """The controller pushes, so that whoever applies needs no credential for the registry."""

    def __init__(self, registry: CodeRegistry | None) -> None:
        self._registry = registry

    async def find(self, sha256: str) -> StoredCode | None:
        oci = await self._required().find(sha256)
        return StoredCode(sha256=sha256, oci=oci) if oci else None

    async def store(self, sha256: str, pieces: AsyncIterator[bytes]) -> StoredCode:
        registry = self._required()
        with tempfile.TemporaryDirectory() as folder:
            archives = Archives(Path(folder))
            await archives.receive(sha256, pieces)
            return StoredCode(sha256=sha256, oci=await registry.push(sha256, archives.path(sha256)))

    def _required(self) -> CodeRegistry:
        if self._registry is None:
            raise InvalidInput(
                "this cluster has no registry to keep code.path in; give its controllers "
                "--registry (the chart's registry.url), or use code.inline or code.url"
            )
        return self._registry
