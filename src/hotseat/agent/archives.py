"""Code as it arrived, kept by its sha256."""

import asyncio
import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Collection
from pathlib import Path

import aiohttp

from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.resources import Code
from hotseat.snapshots.code_artifact import code_layer, reference_of
from hotseat.snapshots.code_pack import MAX_ARCHIVE_BYTES
from hotseat.snapshots.registry import Registry
from hotseat.wire.agent_calls import RegistryAccess

# Code is uploaded before the function that names it is applied.
_UNNAMED_SECONDS = 600
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=1800, connect=15, sock_read=60)
_PIECE_BYTES = 1024 * 1024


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
            with open(descriptor, "wb", buffering=_PIECE_BYTES) as file:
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

    async def download(self, url: str, sha256: str) -> None:
        """Raises HotseatError, which never quotes the URL: that may hold a credential."""
        try:
            async with (
                aiohttp.ClientSession(
                    timeout=_DOWNLOAD_TIMEOUT, auto_decompress=False, trust_env=True
                ) as session,
                session.get(url, headers={"Accept-Encoding": "identity"}) as response,
            ):
                if response.status != 200:
                    raise HotseatError(f"code.url answered {response.status}; check the URL")
                await self.receive(sha256, response.content.iter_chunked(_PIECE_BYTES))
        except aiohttp.ClientConnectorError as error:
            raise HotseatError(f"code.url cannot be reached: {error}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise HotseatError(f"downloading code.url failed: {type(error).__name__}") from None

    async def pull(self, code: Code, access: RegistryAccess) -> str:
        """Keep the archive that `code.oci` names, and give its sha256. Raises HotseatError."""
        async with Registry(access) as registry:
            layer = await code_layer(registry, code)
            sha256 = layer.digest.removeprefix("sha256:")
            if not self.refresh(sha256):
                blob = registry.blob(reference_of(code).repository, layer)
                async with contextlib.aclosing(blob) as pieces:
                    await self.receive(sha256, pieces)
        return sha256

    def sweep(self, named: Collection[str]) -> None:
        for path in self._folder.iterdir():
            try:
                if path.name not in named and time.time() - path.stat().st_mtime > _UNNAMED_SECONDS:
                    path.unlink()
            except FileNotFoundError:
                continue
