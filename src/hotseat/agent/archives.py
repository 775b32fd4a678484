"""Code as it arrived, kept by its sha256."""

import asyncio
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from hotseat.model.errors import InvalidInput
from hotseat.snapshots.code_pack import MAX_ARCHIVE_BYTES

# Code is uploaded before the function that names it is applied.
_UNNAMED_SECONDS = 600
PIECE_BYTES = 1024 * 1024


class Archives:
    def __init__(self, folder: Path, *, durable: bool = True) -> None:
        self._durable = durable
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def path(self, sha256: str) -> Path:
        return self._folder / sha256

    def refresh(self, sha256: str) -> bool:
        """Whether this archive is here. If so, it will stay for a while yet."""
        try:
            os.utime(self.path(sha256))
        except FileNotFoundError:
            return False
        return True

    async def receive(self, sha256: str, pieces: AsyncIterator[bytes]) -> None:
        """Keep these bytes, if they have this digest. Raises InvalidInput."""
        digest, size = hashlib.sha256(), 0
        descriptor, draft = tempfile.mkstemp(dir=self._folder)
        try:
            with open(descriptor, "wb", buffering=PIECE_BYTES) as file:
                async for piece in pieces:
                    size += len(piece)
                    if size > MAX_ARCHIVE_BYTES:
                        raise InvalidInput("the code is past the limit of 512 MiB")
                    digest.update(piece)
                    await asyncio.to_thread(file.write, piece)
                if digest.hexdigest() != sha256:
                    raise InvalidInput(f"the code's sha256 is {digest.hexdigest()}, not {sha256}")
                file.flush()
                if self._durable:
                    await asyncio.to_thread(os.fsync, descriptor)
            os.replace(draft, self.path(sha256))
        finally:
            Path(draft).unlink(missing_ok=True)

    def sweep(self, named: Collection[str]) -> None:
        for path in self._folder.iterdir():
            try:
                if path.name not in named and time.time() - path.stat().st_mtime > _UNNAMED_SECONDS:
                    path.unlink()
            except FileNotFoundError:
                continue
