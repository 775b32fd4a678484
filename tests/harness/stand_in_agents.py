"""What the agents of stand-in pods do with a workspace."""

import asyncio
from collections import defaultdict

from aiohttp import web

from harness.snapshot_stores import history
from hotseat.model.values import from_json, to_json
from hotseat.snapshots.keeping import Saved
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.stores.protocol import Layer
from hotseat.wire.keep_calls import Charge


class Agents:
    """Each pod's state is the list of the pods that have held its seat, kept in a real registry."""

    def __init__(self, place):
        self.states = {}
        self._place = place
        self._locks = defaultdict(asyncio.Lock)

    async def __call__(self, pod, request):
        charge = from_json(await request.read(), Charge)
        seat = history(await self._place.store(), charge.seat.tenant, charge.seat.function)
        async with self._locks[pod]:
            if request.path == "/restore":
                made = await seat.begin(charge.epoch, pod)
                self.states[pod] = [*made.notes.get("pods", "").split(), pod]
            elif request.path == "/save":
                await seat.blobs.push(layer := Layer("text/plain", digest_of(b"data"), 4), b"data")
                notes = {"pods": " ".join(self.states[pod])}
                made = await seat.commit(
                    charge.epoch, [layer], final=True, workspace_bytes=4, notes=notes
                )
            else:
                return web.Response()
        saved = Saved(tag=made.tag, saved_at=made.saved_at, workspace_bytes=4)
        return web.Response(body=to_json(saved))
