"""The snapshots of one seat."""

import asyncio
import builtins
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence

from msgspec.structs import replace

from hotseat.model.errors import HotseatError, NotFound
from hotseat.model.keys import SeatKey
from hotseat.model.text import quoted
from hotseat.model.values import now
from hotseat.snapshots import fencing, pruning, seat_index, timeline
from hotseat.snapshots.fencing import Fenced as Fenced
from hotseat.snapshots.snapshot import Origin, Snapshot as Snapshot, encode
from hotseat.snapshots.stores.copying import copy_blob
from hotseat.snapshots.stores.protocol import (
    Blobs,
    Layer,
    SnapshotCorrupt,
    SnapshotStore,
    StoreFull,
)
from hotseat.snapshots.tags import ALIAS, Tags
from hotseat.snapshots.timeline import Unreadable
from hotseat.snapshots.together import both, each

_BEST_EFFORT_SECONDS = 5

log = logging.getLogger(__name__)


class SeatExists(HotseatError):
    """The target of a fork has a snapshot."""


class History:
    """Keeps nothing between calls. Each may raise SnapshotUnavailable or SnapshotCorrupt.

    An epoch has one writer at a time. `begin`, `delete`, `restore` and `fork_from` each need an
    epoch of their own, above all others, and may be repeated with it. For the last three, None
    takes the next. Every write raises Fenced if a higher epoch exists, before it or after.
    """

    def __init__(self, store: SnapshotStore, seat: SeatKey) -> None:
        self.seat = seat
        self._store = store
        self._repository = store.repository(
            seat_index.repository_name(seat.function, seat.digest())
        )

    @property
    def blobs(self) -> Blobs:
        return self._repository

    def reference(self, tag: str = ALIAS) -> str:
        """As skopeo spells it."""
        return self._repository.reference(tag)

    async def highest_epoch(self) -> int:
        """0 if there is none. It counts deletions, and wakes that were cut short."""
        return (await self._tags()).epoch

    async def latest(self) -> Snapshot | None:
        """None only if the right store has no snapshot of the seat, or a tombstone."""
        return (await self.look_up())[1]

    async def look_up(self) -> tuple[int, Snapshot | None]:
        """`highest_epoch` and `latest`, as of one moment."""

        async def attempt() -> tuple[int, Snapshot | None]:
            tags = await self._tags()
            return tags.epoch, await timeline.current(self._repository, tags)

        return await timeline.settled(attempt)

    async def list(self) -> builtins.list[Snapshot | Unreadable]:
        """Newest first, back to the last deletion."""
        tags = await self._tags()
        return [found async for found in timeline.since_deletion(self._repository, tags)]

    async def get(self, tag: str) -> Snapshot:
        """Raises NotFound."""
        return await self._find(await self._tags(), tag)

    async def begin(
        self, epoch: int, holder: str, foresee: Callable[[Snapshot], None] | None = None
    ) -> Snapshot:
        """Take the seat, and give the state to start from. Raises Fenced if another has `epoch`.

        `foresee` may be told early what that state is likely to be.
        """
        indexed = False

        async def draft(tags: Tags) -> Snapshot:
            nonlocal indexed
            base = await timeline.current(self._repository, tags)
            if base and foresee:
                foresee(base)
            indexed = base is not None and base.seat == self.seat and base.epoch > 0
            woken = self._draft(Origin.WOKEN, base)
            if base is None:
                return replace(woken, final=False, from_final=True)
            return replace(woken, final=False, from_final=base.final, saved_at=base.saved_at)

        snapshot = await fencing.open_epoch(self._repository, epoch, holder, draft)
        if not indexed:
            await self._at_best_effort(seat_index.enter(self._store, self.seat))
        if snapshot.origin is not Origin.WOKEN:
            return replace(snapshot, from_final=snapshot.final)
        return snapshot

    async def commit(
        self,
        epoch: int,
        layers: Sequence[Layer],
        *,
        final: bool,
        workspace_bytes: int,
        notes: Mapping[str, str] | None = None,
    ) -> Snapshot:
        """Make pushed layers the newest state. Once this returns, no wake starts from less."""
        draft = replace(
            self._draft(Origin.SAVED, None),
            layers=tuple(layers),
            final=final,
            workspace_bytes=workspace_bytes,
            notes=dict(notes or {}),
        )
        return await self._publish(await fencing.append(self._repository, epoch, draft))

    async def prune(self, keep: int) -> bool:
        """Keep the newest `keep` distinct states. False if the store does not allow deleting."""
        return await pruning.prune(self._repository, max(keep, 1))

    async def delete(self, epoch: int | None = None) -> bool:
        """Afterwards the seat starts empty. False if the store would not give up the data."""
        epoch = await self._or_next(epoch)
        try:
            return await self._delete(epoch)
        except StoreFull as full:
            async with full.spare_room():
                return await self._delete(epoch)

    async def _delete(self, epoch: int) -> bool:
        async def draft(_: Tags) -> Snapshot:
            return self._draft(Origin.DELETED, None)

        tombstone = await fencing.open_epoch(self._repository, epoch, "delete", draft)
        tags = await self._tags()
        doomed = pruning.tags_under(tags, tombstone.tag) + tags.foreign
        if tags.epoch == epoch:
            doomed.append(ALIAS)
        digests = set(await pruning.digests_of(self._repository, doomed)) - {tombstone.digest}
        removed = await self._repository.remove(digests, unsaved=tags.epoch == epoch)
        if not removed:
            await self._at_best_effort(self._repository.alias(ALIAS, encode(tombstone)))
        await self._at_best_effort(seat_index.leave(self._store, self.seat))
        return removed

    async def restore(self, tag: str, epoch: int | None = None) -> Snapshot:
        """Make an older state the newest, also past an unreadable one. Raises NotFound."""

        async def draft(tags: Tags) -> Snapshot:
            return self._draft(Origin.RESTORED, await self._find(tags, tag))

        epoch, holder = await self._or_next(epoch), f"restore {tag}"
        return await self._publish(await fencing.open_epoch(self._repository, epoch, holder, draft))

    async def replace_with(self, layers: Sequence[Layer], workspace_bytes: int) -> Snapshot:
        """Make pushed layers the newest state, in an epoch of their own."""

        async def draft(_: Tags) -> Snapshot:
            empty = self._draft(Origin.RESTORED, None)
            return replace(empty, layers=tuple(layers), workspace_bytes=workspace_bytes)

        epoch, holder = await self._or_next(None), f"import {secrets.token_hex(8)}"
        return await self._publish(await fencing.open_epoch(self._repository, epoch, holder, draft))

    async def has_state(self) -> bool:
        """A snapshot that cannot be read counts."""
        try:
            latest = await self.latest()
        except SnapshotCorrupt:
            return True
        return latest is not None and bool(latest.layers)

    async def fork_from(self, source: "History", epoch: int | None = None) -> Snapshot:
        """Start from another seat's latest state, in any store. Raises SeatExists, NotFound."""

        async def draft(tags: Tags) -> Snapshot:
            own = await timeline.current(self._repository, tags)
            # A first start that failed leaves a final state without layers.
            if own and (own.layers or not own.final):
                raise SeatExists(f"{self._name} has a snapshot; delete that seat first")
            base = await source.latest()
            if base is None or not base.layers:
                raise NotFound(f"{source._name} has no snapshot; hibernate it first")
            await each(lambda layer: self._take(source, layer), [*set(base.layers)])
            return self._draft(Origin.FORKED, base)

        epoch, holder = await self._or_next(epoch), f"fork {source.seat.digest()}"
        return await self._publish(await fencing.open_epoch(self._repository, epoch, holder, draft))

    @property
    def _name(self) -> str:
        return f"tenant {quoted(self.seat.tenant)} of {self.seat.function}"

    async def _tags(self) -> Tags:
        return Tags(await self._repository.tags())

    async def _or_next(self, epoch: int | None) -> int:
        return await self.highest_epoch() + 1 if epoch is None else epoch

    def _draft(self, origin: Origin, base: Snapshot | None) -> Snapshot:
        time = now()
        draft = Snapshot(seat=self.seat, origin=origin, final=True, saved_at=time, written_at=time)
        if base is None:
            return draft
        return replace(
            draft, layers=base.layers, workspace_bytes=base.workspace_bytes, notes=base.notes
        )

    async def _find(self, tags: Tags, tag: str) -> Snapshot:
        if tag in tags.snapshots:
            async for found in timeline.since_deletion(self._repository, tags):
                if found.tag == tag:
                    if isinstance(found, Unreadable):
                        raise SnapshotCorrupt(found.problem)
                    return found
        raise NotFound(
            f'{self._name} has no snapshot {quoted(tag)}; "hotseat snapshot list" shows its tags'
        )

    async def _take(self, source: "History", layer: Layer) -> None:
        near = source._store is self._store
        if near and await self._repository.link(layer, source._repository.name):
            return
        if not await self._repository.has(layer.digest):
            await copy_blob(layer, source.blobs, self._repository)

    async def _publish(self, snapshot: Snapshot) -> Snapshot:
        await both(
            self._at_best_effort(self._repository.alias(ALIAS, encode(snapshot))),
            self._at_best_effort(seat_index.enter(self._store, self.seat)),
        )
        return snapshot

    async def _at_best_effort(self, work: Awaitable[None]) -> None:
        """For what no state depends on, and the next write does again."""
        try:
            async with asyncio.timeout(_BEST_EFFORT_SECONDS):
                await work
        except (HotseatError, TimeoutError) as error:
            problem = str(error) or "the store is slow"
            log.warning("the alias or index entry of %s is behind: %s", self._name, problem)
