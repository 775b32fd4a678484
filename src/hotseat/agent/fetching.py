"""Bringing code from a URL or a registry. Slow to import, so it is imported when first needed."""

import contextlib

import aiohttp

from hotseat.agent.archives import PIECE_BYTES, Archives
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Code
from hotseat.snapshots.code_artifact import code_layer, reference_of
from hotseat.snapshots.registry import Registry
from hotseat.snapshots.registry_transport import RESTART_SECONDS
from hotseat.wire.agent_calls import RegistryAccess

_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=1800, connect=15, sock_read=60)


async def download(archives: Archives, url: str, sha256: str) -> None:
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
            await archives.receive(sha256, response.content.iter_chunked(PIECE_BYTES))
    except aiohttp.ClientConnectorError as error:
        raise HotseatError(f"code.url cannot be reached: {error}") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise HotseatError(f"downloading code.url failed: {type(error).__name__}") from None


async def pull(archives: Archives, code: Code, access: RegistryAccess) -> str:
    """Keep the archive that `code.oci` names, and give its sha256. Raises HotseatError."""
    async with Registry(access, restart_seconds=RESTART_SECONDS) as registry:
        layer = await code_layer(registry, code)
        sha256 = layer.digest.removeprefix("sha256:")
        if not archives.refresh(sha256):
            blob = registry.blob(reference_of(code).repository, layer)
            async with contextlib.aclosing(blob) as pieces:
                await archives.receive(sha256, pieces)
    return sha256
