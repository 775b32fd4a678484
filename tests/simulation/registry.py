"""A snapshot store that, like a registry, has no conditional write. Each call takes a trip."""

import asyncio
from collections import defaultdict

from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.stores.protocol import SnapshotCorrupt, SnapshotUnavailable, Written
from hotseat.snapshots.stores.registry import PATIENCE_SECONDS
from simulation.network import Lost

HOST = "registry"
_MARKER = "0" * 32


class Registry:
    """What the store holds. Until `garbled_until`, nothing that is read matches its digest."""

    def __init__(self, network, on_write):
        self.network, self.on_write = network, on_write
        self.tags = defaultdict(dict)  # manifests, by repository and tag
        self.blobs = {}
        self.indexes = defaultdict(dict)
        self.garbled_until = 0.0

    async def ask(self, work):
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self.network.exchange(HOST, work)
        except (Lost, TimeoutError):
            raise SnapshotUnavailable("the registry does not answer") from None

    async def read(self, work):
        found = await self.ask(work)
        if found and self.network.loop.now < self.garbled_until:
            raise SnapshotCorrupt("it does not match its digest")
        return found


class Store:
    """One process's SnapshotStore."""

    name = HOST

    def __init__(self, registry):
        self._registry = registry
        self._doubts = defaultdict(set)

    async def create_marker(self):
        return await self._registry.ask(lambda: _MARKER)

    def expect(self, marker):
        assert marker == _MARKER

    def repository(self, name):
        return _Repository(self._registry, name, self._doubts[name])

    def index(self, name):
        return _Index(self._registry, self._registry.indexes[name])

    async def collect_garbage(self):
        pass

    async def close(self):
        pass


class _Repository:
    conditional = False

    def __init__(self, registry, name, doubts):
        self.name, self.in_doubt = name, doubts
        self._registry, self._tags = registry, registry.tags[name]

    def reference(self, tag):
        return f"{self.name}:{tag}"

    async def push(self, layer, data):
        await self._registry.ask(lambda: self._registry.blobs.update({layer.digest: data}))

    async def pull(self, layer):
        yield await self._registry.read(lambda: self._registry.blobs[layer.digest])

    async def tags(self):
        return await self._registry.ask(lambda: frozenset(self._tags))

    async def get(self, tag):
        return await self._registry.read(lambda: self._tags.get(tag))

    async def digest(self, tag):
        manifest = await self._registry.ask(lambda: self._tags.get(tag))
        return manifest and digest_of(manifest)

    async def put(self, tag, manifest, seen):
        def write():
            self._tags[tag] = manifest
            self._registry.on_write(self.name, tag)

        self.in_doubt.add(tag)
        await self._registry.ask(write)
        tags = await self._registry.ask(lambda: dict(self._tags))
        if tag not in tags:
            return Written(None, frozenset(tags))
        self.in_doubt.discard(tag)
        return Written(digest_of(tags[tag]), frozenset(tags))

    async def alias(self, tag, manifest):
        await self._registry.ask(lambda: self._tags.update({tag: manifest}))

    async def remove(self, digests, *, unsaved=False):
        def delete(digest):
            for tag in [tag for tag, body in self._tags.items() if digest_of(body) == digest]:
                del self._tags[tag]

        for digest in digests:
            await self._registry.ask(lambda digest=digest: delete(digest))
        return True


class _Index:
    def __init__(self, registry, entries):
        self._registry, self._entries = registry, entries

    async def add(self, name, note=""):
        await self._registry.ask(lambda: self._entries.setdefault(name, note))
