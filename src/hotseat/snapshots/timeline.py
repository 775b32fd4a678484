"""Reading the snapshots of a repository that others may be changing."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple, TypeVar

from hotseat.model.text import quoted
from hotseat.snapshots.snapshot import Origin, Snapshot, decode
from hotseat.snapshots.stores.protocol import Overtaken, Repository, SnapshotCorrupt
from hotseat.snapshots.tags import ALIAS, Tags

T = TypeVar("T")

_PAUSES_SECONDS = (0, 0.01, 0.03, 0.1, 0.3)


class _Vanished(SnapshotCorrupt):
    """A listed tag has no manifest: it was just pruned, is half written, or is lost."""


class Unreadable(NamedTuple):
    tag: str
    problem: str


async def settled(attempt: Callable[[], Awaitable[T]]) -> T:
    """Run something that starts by listing tags, again if they changed under it."""
    for pause in _PAUSES_SECONDS:
        try:
            return await attempt()
        except (_Vanished, Overtaken):
            await asyncio.sleep(pause * random.uniform(0.5, 1))
    return await attempt()


async def read(repository: Repository, tag: str) -> Snapshot:
    body, reference = await repository.get(tag), repository.reference(tag)
    if body is None:
        raise _Vanished(
            f"{reference} is listed but has no manifest; "
            "restore an older snapshot, or delete the seat"
        )
    return decode(body, tag, reference)


async def read_leniently(repository: Repository, tag: str) -> Snapshot | Unreadable:
    try:
        return await read(repository, tag)
    except SnapshotCorrupt as error:
        return Unreadable(tag, str(error))


async def newest(repository: Repository, tags: Tags) -> Snapshot | None:
    """What has the highest tag, which may be a tombstone."""
    if tags.snapshots:
        return await read(repository, tags.snapshots[0])
    if tags.foreign:
        raise SnapshotCorrupt(
            f"the seat's repository has the tag {quoted(tags.foreign[0])} and none of Hotseat's; "
            f"copy the snapshot to {repository.reference(ALIAS)}, or delete the seat"
        )
    return None


async def current(repository: Repository, tags: Tags) -> Snapshot | None:
    snapshot = await newest(repository, tags)
    return None if is_tombstone(snapshot) else snapshot


async def since_deletion(
    repository: Repository, tags: Tags
) -> AsyncIterator[Snapshot | Unreadable]:
    """Newest first. What lies under a tombstone is deleted, even if the store still has it."""
    for tag in tags.snapshots:
        found = await read_leniently(repository, tag)
        if is_tombstone(found):
            return
        yield found


def is_tombstone(found: Snapshot | Unreadable | None) -> bool:
    return isinstance(found, Snapshot) and found.origin is Origin.DELETED
