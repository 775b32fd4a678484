"""A folder into layers: survey it, capture what changed, then compact and push."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hotseat.snapshots.stores.protocol import Blobs, Layer, SnapshotCorrupt
from hotseat.snapshots.workspace import compaction, contents, format
from hotseat.snapshots.workspace.cache import Cache
from hotseat.snapshots.workspace.capture import Capture
from hotseat.snapshots.workspace.chunks import Chunks
from hotseat.snapshots.workspace.fetching import Packs
from hotseat.snapshots.workspace.format import Addresses, Chunk, Root
from hotseat.snapshots.workspace.index import Index
from hotseat.snapshots.workspace.limits import WorkspaceChanged
from hotseat.snapshots.workspace.opening import open_snapshot
from hotseat.snapshots.workspace.packing import Packer
from hotseat.snapshots.workspace.stamps import NO_STAMP
from hotseat.snapshots.workspace.survey import survey
from hotseat.snapshots.workspace.walk import Walk
from hotseat.snapshots.workspace.worker import Progress, Worker

Still = Callable[[], contextlib.AbstractAsyncContextManager[object]]

_QUESTIONS_AT_ONCE = 8
_NOTHING = Root(0, 0, (), (), ())


@dataclass(frozen=True)
class Saved:
    """`files` counts entries of every kind. `workspace_bytes` counts no hole, and a file once."""

    layers: tuple[Layer, ...]
    changed: bool
    workspace_bytes: int
    files: int
    sent_bytes: int


async def save(
    workspace: Path,
    blobs: Blobs,
    *,
    previous: Sequence[Layer],
    scratch: Path,
    max_bytes: int,
    leave_out: Collection[str] = (),
    still: Still | None = None,
    progress: Progress | None = None,
) -> Saved:
    """Push what `previous` lacks of the workspace. The store then has every layer returned.

    `leave_out` has the names whose top-level link `NAME -> ../code/NAME` is not saved. `still`
    stops the workspace's writers, and is entered only to read changes; without it they must be
    idle. One transfer at a time may use `scratch`.

    Raises WorkspaceTooLarge, another WorkspaceError, or SnapshotUnavailable.
    """

    async def attempt(base: Sequence[Layer], *, salted: bool) -> Saved:
        async with Worker("saved", progress) as worker:
            job = await worker.run(_Save, worker, workspace, blobs, scratch, max_bytes, leave_out)
            lost = await _lost(blobs, base)
            if unchanged := await worker.run(job.prepare, base, lost, still is not None, salted):
                return unchanged
            async with still() if still else contextlib.nullcontext():
                await worker.run(job.capture)
            return await worker.run(job.publish)

    try:
        saved = await attempt(previous, salted=False)
    except SnapshotCorrupt:
        if not previous:
            raise
        # The same bytes would get the digest of the damaged blob, and the store would keep that.
        saved = await attempt((), salted=True)
    if progress:
        progress(saved.workspace_bytes, saved.workspace_bytes)
    return saved


async def _lost(blobs: Blobs, layers: Sequence[Layer]) -> set[str]:
    lost = set()
    for first in range(0, len(layers), _QUESTIONS_AT_ONCE):
        digests = [layer.digest for layer in layers[first : first + _QUESTIONS_AT_ONCE]]
        answers = await asyncio.gather(*map(blobs.has, digests), return_exceptions=True)
        for digest, answer in zip(digests, answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            if not answer:
                lost.add(digest)
    return lost


class _Save:
    """Its three steps run in a thread, one after the other."""

    def __init__(
        self,
        worker: Worker,
        workspace: Path,
        blobs: Blobs,
        scratch: Path,
        max_bytes: int,
        leave_out: Collection[str],
    ) -> None:
        self._worker = worker
        self._blobs = blobs
        self._max_bytes = max_bytes
        self._cache = cache = Cache(worker, scratch)
        self._walk = functools.partial(Walk, worker, workspace, leave_out, cache.work)

    def prepare(
        self, previous: Sequence[Layer], lost: set[str], will_hold: bool, salted: bool
    ) -> Saved | None:
        """Do all that can be done before the capture. Gives a result if nothing has changed."""
        self._previous, self._lost = tuple(previous), lost
        self._cache.keep_only(previous[:1])
        self._old, self._old_index = old, index = self._load_previous()
        expected_bytes = old.workspace_bytes
        with contextlib.suppress(WorkspaceChanged), self._walk() as walk:
            found = survey(self._worker, walk, index, self._max_bytes, thorough=will_hold)
            expected_bytes = found.workspace_bytes
            if index and not lost and found.matched == found.files == old.files:
                self._cache.store_stamps(index)
                return Saved(self._previous, False, old.workspace_bytes, old.files, 0)
        end = Addresses(old.packs).end
        self._packer = Packer(self._worker, self._blobs, self._cache.work, end, salted=salted)
        if will_hold:
            self._packer.hold()
        self._chunks = chunks = Chunks(old.packs, self._packer)
        chunks.retired = {at for at, pack in enumerate(old.packs) if pack.digest in lost}
        for chunk in old.entries + old.pieces:
            chunks.learn(chunk.key, chunk.address)
        for _, _, address, key in index.all_pieces() if index else ():
            self._worker.check()
            chunks.learn(key, address)
        new = self._cache.new_index()
        self._capture = Capture(self._worker, chunks, new, self._max_bytes, expected_bytes)
        return None

    def capture(self) -> None:
        with self._walk() as walk:
            self._capture.run(walk, self._old_index)

    def publish(self) -> Saved:
        capture, chunks, index = self._capture, self._chunks, self._capture.index
        self._packer.release()
        if self._old.packs:
            self._compact(index)
        entries, pieces = (
            tuple(Chunk(chunks.place(key, data), len(data), key) for key, data in self._cut(path))
            for path in (index.entries_path, index.pieces_path)
        )
        old = zip(self._old.packs, self._previous[1:], strict=True)
        kept = [pair for at, pair in enumerate(old) if at not in chunks.retired]
        new = self._packer.finish()
        packs = tuple(pack for pack, _ in kept + new)
        data = msgspec.json.encode(
            Root(capture.files, capture.workspace_bytes, packs, entries, pieces)
        )
        layers = (format.layer_of(format.ROOT_TYPE, data), *(layer for _, layer in kept + new))
        changed = layers != self._previous
        sent_bytes = sum(layer.size for _, layer in new)
        if changed or self._lost:
            self._worker.start(self._blobs.push, layers[0], data).result()
            sent_bytes += len(data)
        with contextlib.suppress(OSError):
            self._cache.store(layers[0], data, index)
        return Saved(layers, changed, capture.workspace_bytes, capture.files, sent_bytes)

    def _load_previous(self) -> tuple[Root, Index | None]:
        if not self._previous:
            return _NOTHING, None
        if cached := self._cache.load(self._previous):
            root, index = cached
        else:
            opened = open_snapshot(
                self._worker,
                self._blobs,
                self._previous,
                self._cache,
                max_bytes=None,
                with_data=False,
            )
            root = opened.root
            index = self._cache.store(self._previous[0], opened.root_data, opened.index)
        index.stamps.extend(NO_STAMP for _ in range(root.files - len(index.stamps)))
        return root, index

    def _compact(self, index: Index) -> None:
        chunks, old = self._chunks, self._old
        # The index lies in the packs too, and counts as their use.
        for path in (index.entries_path, index.pieces_path):
            for key, data in self._cut(path):
                chunks.reuse(key, len(data))
        usage = zip(self._previous[1:], old.packs, chunks.live_bytes, strict=True)
        retired = compaction.to_retire(
            [compaction.Usage(layer.size, pack.length, live) for layer, pack, live in usage]
        )
        chunks.retired |= retired
        if any(chunks.live_bytes[position] for position in retired):
            packs = Packs(self._worker, self._blobs, self._previous, old, self._cache.work)
            addresses = Addresses(old.packs)
            compaction.move_pieces(self._worker, index, addresses, retired, packs, chunks)

    def _cut(self, path: Path) -> Iterator[tuple[bytes, memoryview]]:
        with path.open("rb") as file:
            for _, data in contents.chunks(file.fileno(), 0, path.stat().st_size):
                self._worker.check()
                yield format.key_of(data), data
