"""A marker in a registry, where racing creators must agree without a conditional write.

They vote in rounds, with tags that name their choice. One that finds its id the only one proposed
seconds it, and has won if it is still the only one after that. Whoever proposes another id later
sees that second, and takes its id into the next round. So every winner has the same id.
"""

import asyncio
import random

from hotseat.snapshots.oci import parse_manifest
from hotseat.snapshots.registry import Registry
from hotseat.snapshots.stores.marker import new_marker, parse_marker
from hotseat.snapshots.stores.protocol import SnapshotUnavailable

_TYPE = "application/vnd.hotseat.marker.v1"
_ID = "dev.hotseat.marker"
_TAG = "marker"
_MAX_ROUNDS = 20
_MAX_PAUSE_SECONDS = 0.05


async def read(client: Registry, path: str, store: str) -> str | None:
    body = await client.manifest_bytes(path, _TAG)
    if body is None:
        return None
    manifest = parse_manifest(body)
    return parse_marker(store, (manifest.annotations or {}).get(_ID, "") if manifest else "")


async def create(client: Registry, path: str, store: str) -> str:
    async def write(tag: str) -> None:
        await client.put_artifact(path, tag, _TYPE, (), {_ID: choice})

    async def vote(kind: str) -> tuple[set[str], set[str]]:
        """The ids that are proposed in this round afterwards, and those that are seconded."""
        await write(f"{turn}-{kind}-{choice}")
        votes = [tag.rpartition("-") for tag in await client.tags(path)]
        return (
            {marker for ballot, _, marker in votes if ballot == f"{turn}-proposed"},
            {marker for ballot, _, marker in votes if ballot == f"{turn}-seconded"},
        )

    choice = new_marker()
    for turn in range(_MAX_ROUNDS):  # noqa: B007
        proposed, seconded = await vote("proposed")
        if proposed == {choice}:
            proposed, seconded = await vote("seconded")
            if proposed == {choice}:
                await write(_TAG)
                return choice
        choice = parse_marker(store, min(seconded or proposed or {choice}))
        await asyncio.sleep(random.uniform(0, _MAX_PAUSE_SECONDS))
    raise SnapshotUnavailable(
        f"no marker could be agreed on in {store}; use a registry that lists a tag once it is put"
    )
