"""The one copy of its code that a pod needs."""

import asyncio
import importlib
import os
import stat
from pathlib import Path

from hotseat.agent.assignment import download_name
from hotseat.model.errors import HotseatError
from hotseat.model.functions import Code
from hotseat.wire.agent_calls import RegistryAccess

# Most of an agent's start would go to these, so they are imported once the pod is ready.
_FETCHERS = ("hotseat.agent.fetching", "hotseat.snapshots.code_unpack")


def load_fetchers() -> None:
    for module in _FETCHERS:
        importlib.import_module(module)


class PodCode:
    """`scratch` is a folder that the app cannot see."""

    def __init__(self, scratch: Path, access: RegistryAccess | None) -> None:
        self._scratch = scratch
        self._access = access

    async def place(self, code: Code, target: str) -> None:
        if os.listdir(target):
            raise HotseatError("HOTSEAT_CODE is not empty; a warm server must leave it alone")
        if code.inline is not None:
            Path(target, "main.py").write_bytes(code.inline.encode())
            _share(target)
        else:
            await self._fetch(code, target)
            await asyncio.to_thread(_share, target)

    async def _fetch(self, code: Code, target: str) -> None:
        await asyncio.to_thread(load_fetchers)
        from hotseat.agent.archives import Archives
        from hotseat.agent.fetching import download, pull
        from hotseat.snapshots.code_unpack import unpack

        archives = Archives(self._scratch / "archives", durable=False)
        if code.oci and self._access:
            sha256 = await pull(archives, code, self._access)
        elif code.url and code.sha256:
            sha256 = code.sha256
            await download(archives, code.url, sha256)
        else:
            raise HotseatError('its code is not here; upload it with "hotseat apply"')
        archive, name = archives.path(sha256), download_name(code)
        try:
            await asyncio.to_thread(
                unpack, archive, Path(target), name=name or "main.py", strip_root=name is not None
            )
        finally:
            archive.unlink()


def _share(folder: str) -> None:
    """Let the app, whose uid is not known, do to its code all that an owner may."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_symlink():
                os.chmod(entry, 0o777 if entry.stat().st_mode & stat.S_IXUSR else 0o666)
                if entry.is_dir():
                    _share(entry.path)
