"""Snapshot stores to test against, and ways to hold one of their calls open."""

import asyncio
import secrets
from pathlib import Path

from hotseat.model.keys import Key, SeatKey
from hotseat.snapshots.history import History
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.stores.folder import FolderStore
from hotseat.snapshots.stores.protocol import Layer
from hotseat.snapshots.stores.registry import RegistryStore

FUNCTION = Key("default", "notes")


class Place:
    """Where one store lies. Each `open` stands for another process."""

    def __init__(self):
        self.opened, self._marker = [], None

    def open(self, marker=None, **options):
        self.opened.append(store := self._store(marker, **options))
        return store

    async def store(self, **options):
        store = self.open(**options)
        self._marker = self._marker or await store.create_marker()
        store.expect(self._marker)
        return store

    async def history(self, **options):
        return history(await self.store(**options))

    async def close(self):
        for store in self.opened:
            await store.close()


class FolderPlace(Place):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def _store(self, marker):
        return FolderStore(self.path, marker)

    def file_of(self, seat, digest):
        return layout_of(seat) / "blobs/sha256" / digest.removeprefix("sha256:")


class RegistryPlace(Place):
    def __init__(self, registry):
        super().__init__()
        self.registry = registry
        self.prefix = f"team/{secrets.token_hex(4)}"
        self.path = registry.folder / "data/docker/registry/v2/repositories" / self.prefix

    def _store(self, marker, via=None, **options):
        url = f"{self.registry.url.partition(':')[0]}://{(via or self.registry).host}/{self.prefix}"
        own = {"docker_config": self.registry.docker_config, "ca": self.registry.ca}
        return RegistryStore.at(url, marker=marker, **own | options)

    def file_of(self, seat, digest):
        name = digest.removeprefix("sha256:")
        return self.registry.folder / f"data/docker/registry/v2/blobs/sha256/{name[:2]}/{name}/data"


def history(store, tenant="acme", function=FUNCTION):
    return History(store, SeatKey(function, tenant))


def repository_of(seat):
    return seat._repository


def layout_of(seat):
    return Path(seat.reference().removeprefix("oci:").rpartition(":")[0])


def layer_of(data):
    return Layer("application/vnd.hotseat.test", digest_of(data), len(data))


async def save(seat, epoch, data, final=True, **more):
    await seat.blobs.push(layer := layer_of(data), data)
    return await seat.commit(epoch, [layer], final=final, workspace_bytes=len(data), **more)


async def content(seat, snapshot=None):
    layers = (snapshot or await seat.latest()).layers
    return b"".join([piece for layer in layers async for piece in seat.blobs.pull(layer)])


class Hold:
    """Stops a History at its first call of `method` whose first argument starts with `start`."""

    def __init__(self, seat, method, start="", *, after=False):
        self._reached, self._released = asyncio.Event(), asyncio.Event()
        real = getattr(repository_of(seat), method)

        async def held(*arguments, **options):
            if self._reached.is_set() or (start and not arguments[0].startswith(start)):
                return await real(*arguments, **options)
            result = await real(*arguments, **options) if after else None
            self._reached.set()
            await self._released.wait()
            return result if after else await real(*arguments, **options)

        setattr(repository_of(seat), method, held)

    async def reach(self, work):
        self._task = asyncio.create_task(work)
        await asyncio.wait_for(self._reached.wait(), 30)
        return self

    async def finish(self):
        self._released.set()
        return await self._task

    async def kill(self):
        self._task.cancel()
        await asyncio.wait([self._task])
