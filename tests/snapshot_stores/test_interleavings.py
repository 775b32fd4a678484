"""Holders in every order, killed at any call, on a store that promises as little as a registry."""

import asyncio
import contextlib
import random

from harness.snapshot_stores import history, layer_of
from hotseat.snapshots.history import Fenced
from hotseat.snapshots.oci import artifact, digest_of
from hotseat.snapshots.stores import registry_marker
from hotseat.snapshots.stores.protocol import Written


class Killed(Exception):
    pass


class Weak:
    """A store, its one repository and its indexes. Others may run at every step."""

    conditional, in_doubt, name = False, (), "weak"

    def __init__(self, seed):
        self.random, self.manifests = random.Random(seed), {}

    async def step(self):
        for _ in range(self.random.choice((0, 0, 1, 3, 20))):
            await asyncio.sleep(0)
        if self.random.random() < 0.02:
            raise Killed

    async def tags(self, *_):
        await self.step()
        return frozenset(self.manifests)

    async def get(self, tag):
        await self.step()
        return self.manifests.get(tag)

    async def put(self, tag, manifest, _=None):
        await self.step()
        self.manifests[tag] = manifest
        return Written(digest_of(await self.get(tag)), await self.tags())

    async def put_artifact(self, _, tag, *document):
        await self.put(tag, artifact(*document))

    async def nothing(self, *_):
        pass

    def itself(self, _):
        return self

    push = alias = add = nothing
    repository = index = itself
    reference = staticmethod(str)


async def run_holders(store):
    """Each state is the list of all writes that led to it."""
    confirmed, begun = [], []

    async def hold(name):
        seat = history(store)
        for _ in range(store.random.randrange(60)):
            await asyncio.sleep(0)
        with contextlib.suppress(Fenced, Killed):
            epoch = await seat.highest_epoch() + 1
            layers = (await seat.begin(epoch, name)).layers
            begun.append(epoch)
            for count in range(3):
                layers += (layer_of(f"{name}{count}".encode()),)
                await seat.commit(epoch, layers, final=False, workspace_bytes=0)
                confirmed.append(layers[-1])

    await asyncio.gather(*map(hold, "abcd"))
    return confirmed, begun


async def test_no_confirmed_write_is_lost_and_no_epoch_has_two_holders():
    for seed in range(100):
        confirmed, begun = await run_holders(store := Weak(seed))
        store.step = store.nothing
        latest = await history(store).latest()
        assert set(confirmed) <= set(latest.layers if latest else ()), seed
        assert len(begun) == len(set(begun)), seed


async def test_creators_of_a_marker_never_disagree(monkeypatch):
    monkeypatch.setattr(registry_marker, "_MAX_PAUSE_SECONDS", 0)
    for seed in range(100):
        store = Weak(seed)
        creators = (registry_marker.create(store, "marker", "weak") for _ in range(3))
        results = await asyncio.gather(*creators, return_exceptions=True)
        markers = {result for result in results if not isinstance(result, Killed)}
        assert len(markers) <= 1, seed
        assert all(isinstance(marker, str) for marker in markers), seed
