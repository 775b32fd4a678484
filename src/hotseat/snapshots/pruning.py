"""Choosing which of a seat's tags to remove, and removing them."""

from collections.abc import AsyncIterator
from datetime import timedelta

from hotseat.snapshots import timeline
from hotseat.snapshots.snapshot import Origin, Snapshot, files_of
from hotseat.snapshots.stores.protocol import Layer, Repository
from hotseat.snapshots.tags import Position, Tags, position_of
from hotseat.snapshots.together import each

# A store that refuses to delete keeps every tag. This bounds how many are read to find that out.
_BATCH = 8
_PRELUDE = timedelta(seconds=60)


async def prune(repository: Repository, keep: int) -> bool:
    tags = Tags(await repository.tags())
    spared = set(await digests_of(repository, tags.foreign))
    batch: list[str] = []
    async for digest in _surplus(repository, tags, keep, spared):
        if digest not in spared:
            batch.append(digest)
        if len(batch) == _BATCH:
            if not await repository.remove(batch):
                return False
            batch = []
    return await repository.remove(batch)


async def digests_of(repository: Repository, tags: list[str]) -> list[str]:
    return [digest for digest in await each(repository.digest, tags) if digest]


def tags_under(tags: Tags, tag: str) -> list[str]:
    """The snapshots that lost to this one, and the fences of earlier epochs."""
    top = position_of(tag) or Position(0, 0)
    snapshots = [position.tag for position in tags.positions if position < top]
    return snapshots + [fence for fence, epoch in tags.fences.items() if epoch < top.epoch]


async def _surplus(
    repository: Repository, tags: Tags, keep: int, spared: set[str]
) -> AsyncIterator[str]:
    """Digests, newest first. Adds those that are to stay to `spared` as it passes them."""
    # The first of an epoch says who holds it.
    fixed = {*tags.snapshots[:1], Position(tags.newest.epoch, 0).tag}
    # A state stays under its newest tag, but under a wake's only if it has no other.
    states: dict[tuple[Layer, ...], Snapshot] = {}
    rest = [fence for fence, epoch in tags.fences.items() if epoch < tags.newest.epoch]
    newer = None
    for tag in tags.snapshots:
        found = await timeline.read_leniently(repository, tag)
        if not isinstance(found, Snapshot):
            if tag == tags.snapshots[0]:
                return
            if len(states) == keep:
                rest.append(tag)
            continue
        if tag in fixed or found.origin is Origin.DELETED:
            spared.add(found.digest)
        if found.origin is Origin.DELETED:
            # The tombstone stays, or a push that comes still later could be restored.
            rest += tags_under(tags, tag)
            break
        newer, is_prelude = found, _is_prelude(found, newer)
        held = states.get(found.layers)
        if held is None and found.layers and not is_prelude and len(states) < keep:
            states[found.layers] = found
        elif held and held.origin is Origin.WOKEN and found.origin is not Origin.WOKEN:
            states[found.layers] = found
            yield held.digest
        elif held is None or held.digest != found.digest:
            yield found.digest
    for tag in dict.fromkeys(rest):
        if digest := await repository.digest(tag):
            yield digest


def _is_prelude(found: Snapshot, newer: Snapshot | None) -> bool:
    """Hibernating saves before the app stops, again after, and then with its memory. Together they
    are one state."""
    if newer is None or not newer.final or newer.epoch != found.epoch:
        return False
    if found.final:
        return found.layers == files_of(newer.layers) != newer.layers
    return found.origin is Origin.SAVED and newer.saved_at - found.saved_at < _PRELUDE
