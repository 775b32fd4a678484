"""Writing snapshots so that a later holder always wins, and no confirmed one is lost.

Each writer lists the tags after it has written. So of a commit and a higher epoch's first write,
at least one sees the other: the commit is refused, or the new holder starts from it.

Where writes are not conditional, that first write is a fence, which holds no state. Were it
`EPOCH-0`, a waker killed before its second look would leave a stale state above a confirmed one.
"""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from hotseat.model.errors import HotseatError
from hotseat.snapshots import timeline
from hotseat.snapshots.oci import EMPTY, EMPTY_CONFIG, MAX_MANIFEST_BYTES, artifact, digest_of
from hotseat.snapshots.snapshot import Origin, Snapshot, encode
from hotseat.snapshots.stores.protocol import Repository, SnapshotUnavailable
from hotseat.snapshots.tags import Position, Tags, fence_tag, position_of

_FENCE_TYPE = "application/vnd.hotseat.fence.v1"


class Fenced(HotseatError):
    """The seat has a later holder, or another in this epoch. What was written does not count."""


async def open_epoch(
    repository: Repository, epoch: int, holder: str, draft: Callable[[Tags], Awaitable[Snapshot]]
) -> Snapshot:
    """Write `EPOCH-0`. If this holder already has, give the newest snapshot of the epoch.

    `draft` may refuse by raising. It is first asked before anyone is fenced.
    """
    _require_valid(epoch)

    async def attempt() -> Snapshot:
        tags = Tags(await repository.tags())
        if own := await _opened_before(repository, tags, epoch, holder):
            return own
        snapshot = await draft(tags)
        if snapshot.origin is not Origin.WOKEN or not tags.snapshots:
            await repository.push(EMPTY_CONFIG, EMPTY)
        if not repository.conditional:
            before, tags = tags, await _fence(repository, tags, epoch, holder)
            if own := await _opened_before(repository, tags, epoch, holder):
                return own
            if tags.snapshots[:1] != before.snapshots[:1]:
                snapshot = await draft(tags)
        snapshot = replace(snapshot, tag=Position(epoch, 0).tag, holder=holder)
        snapshot, tags = await _write(repository, tags, snapshot)
        if tags.newest != Position(epoch, 0):
            raise _taken(epoch)
        return snapshot

    return await timeline.settled(attempt)


async def append(repository: Repository, epoch: int, snapshot: Snapshot) -> Snapshot:
    """Write the next snapshot of an epoch."""
    _require_valid(epoch)

    async def attempt() -> Snapshot:
        tags = Tags(await repository.tags())
        _require_highest(tags, epoch)
        if tags.newest.epoch != epoch:
            await repository.push(EMPTY_CONFIG, EMPTY)
        elif tags.newest.sequence == 0:
            opening = await timeline.read_leniently(repository, tags.newest.tag)
            if timeline.is_tombstone(opening):
                raise Fenced(f"the seat was deleted in epoch {epoch}")
        # A write that is still on its way would replace this one, if they had the same tag.
        used = [tags.newest, *filter(None, map(position_of, repository.in_doubt))]
        position = Position(epoch, max([0, *(p.sequence for p in used if p.epoch == epoch)]) + 1)
        return (await _write(repository, tags, replace(snapshot, tag=position.tag)))[0]

    return await timeline.settled(attempt)


async def _opened_before(
    repository: Repository, tags: Tags, epoch: int, holder: str
) -> Snapshot | None:
    _require_highest(tags, epoch)
    if tags.newest.epoch == epoch:
        tag = Position(epoch, 0).tag
        if tag not in tags.names or (await timeline.read(repository, tag)).holder != holder:
            raise _taken(epoch)
        return await timeline.newest(repository, tags)
    if any(at == epoch and tag != fence_tag(epoch, holder) for tag, at in tags.fences.items()):
        raise _taken(epoch)
    return None


async def _fence(repository: Repository, tags: Tags, epoch: int, holder: str) -> Tags:
    tag = fence_tag(epoch, holder)
    return await _put(repository, tags, epoch, tag, artifact(_FENCE_TYPE, (), {_FENCE_TYPE: tag}))


async def _write(repository: Repository, tags: Tags, snapshot: Snapshot) -> tuple[Snapshot, Tags]:
    body = encode(snapshot)
    if len(body) > MAX_MANIFEST_BYTES:
        raise SnapshotUnavailable(
            f"a snapshot of {len(snapshot.layers):,} layers passes the 4 MiB that a manifest may "
            "have; make the workspace smaller"
        )
    tags = await _put(repository, tags, snapshot.epoch, snapshot.tag, body)
    return replace(snapshot, digest=digest_of(body)), tags


async def _put(repository: Repository, tags: Tags, epoch: int, tag: str, body: bytes) -> Tags:
    written = await repository.put(tag, body, tags.names)
    after = Tags(written.tags)
    _require_highest(after, epoch)
    if written.digest != digest_of(body) or tag not in written.tags:
        raise SnapshotUnavailable(
            f"{repository.reference(tag)} was accepted, but is not listed or does not read back; "
            "use a registry that shows a write at once, without a cache in front of it"
        )
    return after


def _require_highest(tags: Tags, epoch: int) -> None:
    if tags.epoch > epoch:
        raise Fenced(f"epoch {epoch} is over: the seat has gone on to epoch {tags.epoch}")


def _require_valid(epoch: int) -> None:
    if epoch < 1 or position_of(Position(epoch, 0).tag) is None:
        raise ValueError(f"an epoch is positive and has at most 18 digits, unlike {epoch}")


def _taken(epoch: int) -> Fenced:
    return Fenced(f"epoch {epoch} of the seat was begun by another holder")
