"""Fetches a snapshot's index, and checks all of it before anything is done on its word."""

import array
import collections
from collections.abc import Sequence
from dataclasses import dataclass

from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace import format, limits
from hotseat.snapshots.workspace.cache import Cache
from hotseat.snapshots.workspace.fetching import Packs, pull_whole
from hotseat.snapshots.workspace.format import (
    FILE,
    FOLDER,
    HARD_LINK,
    SYMLINK,
    Addresses,
    Entry,
    Root,
    malformed,
)
from hotseat.snapshots.workspace.index import Index
from hotseat.snapshots.workspace.worker import Worker

_KINDS = frozenset(format.Kind)
_SLASH = ord("/")


@dataclass(frozen=True)
class Opened:
    """`links` has the number of hard links to each file, by the file's number."""

    root: Root
    root_data: bytes
    index: Index
    packs: Packs
    links: "array.array[int]"


def open_snapshot(
    worker: Worker,
    blobs: Blobs,
    layers: Sequence[Layer],
    cache: Cache,
    *,
    max_bytes: int | None,
    with_data: bool,
) -> Opened:
    """`with_data` prepares `packs` for one read of every piece."""
    format.check_types(layers)
    root_data = worker.start(pull_whole, blobs, layers[0]).result()
    root = format.decode_root(root_data, layers)
    limits.check_files(root.files)
    if max_bytes is not None:
        limits.check_bytes(root.workspace_bytes, max_bytes)
    packs, addresses = Packs(worker, blobs, layers, root, cache.work), Addresses(root.packs)
    first = [addresses.pack_of(c.address, c.length) for c in root.entries + root.pieces]
    packs.prefetch([*first, *range(len(root.packs))] if with_data else first)
    index = cache.new_index()
    for path, chunks in ((index.entries_path, root.entries), (index.pieces_path, root.pieces)):
        with path.open("xb") as file:
            for chunk in chunks:
                worker.check()
                data = packs.read(chunk.address, chunk.length)
                if format.key_of(data) != chunk.key:
                    raise malformed("its index does not match its root")
                file.write(data)
    reads, links = _audit(worker, root, index, addresses)
    if with_data:
        packs.expect(reads)
    return Opened(root, root_data, index, packs, links)


def _audit(
    worker: Worker, root: Root, index: Index, addresses: Addresses
) -> tuple[dict[int, int], "array.array[int]"]:
    reads: dict[int, int] = collections.defaultdict(int)
    links = array.array("I")
    files = pieces = data_bytes = 0
    # The last name in the root, and in each folder that is open.
    names = [b""]
    for entry in index.entries():
        worker.check()
        files += 1
        if files > root.files:
            break
        _check_entry(entry)
        if entry.depth >= len(names) or entry.name <= names[entry.depth]:
            raise malformed("its entries are out of order")
        names[entry.depth :] = (entry.name, b"") if entry.kind == FOLDER else (entry.name,)
        if entry.kind == FILE:
            links.append(0)
            pieces += entry.pieces
            end = 0
            for offset, length, address, _ in index.pieces(entry):
                if offset < end or not 0 < length <= format.MAX_CHUNK_BYTES:
                    raise malformed("a file's pieces overlap")
                end = offset + length
                data_bytes += length
                reads[addresses.pack_of(address, length)] += 1
            if not end <= entry.size < 1 << 63:
                raise malformed("a file's pieces do not fit its size")
        elif entry.kind == HARD_LINK:
            if entry.size >= len(links):
                raise malformed("a hard link leads to no earlier file")
            links[entry.size] += 1
        elif entry.kind == FOLDER:
            limits.check_levels(entry.depth + 1)
    declared = (root.files, root.workspace_bytes, sum(chunk.length for chunk in root.pieces))
    if (files, data_bytes, pieces * format.PIECE.size) != declared:
        raise malformed("its index does not add up to its root's totals")
    return reads, links


def _check_entry(entry: Entry) -> None:
    name, kind, target = entry.name, entry.kind, entry.target
    if _SLASH in name or 0 in name or name in (b".", b"..") or len(name) > format.MAX_NAME_BYTES:
        raise malformed("an entry has an impossible name")
    if kind not in _KINDS or (entry.pieces and kind != FILE):
        raise malformed("an entry is of an unknown kind")
    if entry.mode & ~(0o7777 if kind == FOLDER else format.FILE_MODES):
        raise malformed("an entry has an impossible mode")
    if (kind == SYMLINK) != bool(target) or 0 in target or len(target) > format.MAX_TARGET_BYTES:
        raise malformed("a link has an impossible target")
