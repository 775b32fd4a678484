"""Applying inside `hotseat up`, before its admin API is there."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import IO, Any, TypeVar

from hotseat.agent.archives import PIECE_BYTES
from hotseat.api import changes
from hotseat.api.control_plane import ControlPlane
from hotseat.model import manifest as manifests
from hotseat.model.reports import Applied, StoredCode

T = TypeVar("T")


class DirectTarget:
    """To be called from another thread than the loop's."""

    def __init__(self, plane: ControlPlane, loop: asyncio.AbstractEventLoop) -> None:
        self._plane = plane
        self._loop = loop

    def find_code(self, sha256: str) -> StoredCode | None:
        return self._run(self._plane.code.find(sha256))

    def put_code(self, sha256: str, archive: IO[bytes]) -> StoredCode:
        async def pieces() -> AsyncIterator[bytes]:
            while piece := await asyncio.to_thread(archive.read, PIECE_BYTES):
                yield piece

        return self._run(self._plane.code.store(sha256, pieces()))

    def apply(self, manifest: bytes) -> list[Applied]:
        resources = [item.resource for item in manifests.read(manifest, "<files>", None)]
        return self._run(changes.apply(self._plane.store, resources))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except RuntimeError:
            work.close()  # The loop has closed: `up` was stopped while this was packing.
            raise
