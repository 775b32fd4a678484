"""Keeps the number of layers, and the dead data in them, bounded over any number of saves."""

import collections
from collections.abc import Sequence, Set
from typing import NamedTuple

from hotseat.snapshots.workspace import packing
from hotseat.snapshots.workspace.chunks import Chunks
from hotseat.snapshots.workspace.fetching import Packs
from hotseat.snapshots.workspace.format import PIECE, SPARE_BYTES, Addresses
from hotseat.snapshots.workspace.index import Index
from hotseat.snapshots.workspace.worker import Worker

_MAX_SMALL_PACKS = 16
_BYTES_PER_SMALL_PACK = 512 * 1024


class Usage(NamedTuple):
    """`size` is compressed; `length` and `live` are not."""

    size: int
    length: int
    live: int


def to_retire(packs: Sequence[Usage]) -> set[int]:
    """The positions of the packs whose live chunks should move into the pack being written."""
    retired = {
        position
        for position, pack in enumerate(packs)
        if not pack.live or pack.length - pack.live > max(pack.length // 3, SPARE_BYTES)
    }
    kept = [(pack.size, position) for position, pack in enumerate(packs) if position not in retired]
    small = sorted((item for item in kept if item[0] < packing.PACK_BYTES), reverse=True)
    allowed = min(_MAX_SMALL_PACKS - 1, sum(size for size, _ in kept) // _BYTES_PER_SMALL_PACK)
    # Packs of like size go together, so that a byte is moved only a few times in its life.
    merged = 0
    while small and (len(small) > allowed or small[-1][0] <= merged < packing.PACK_BYTES):
        size, position = small.pop()
        retired.add(position)
        merged += size
    return retired


def move_pieces(
    worker: Worker, index: Index, old: Addresses, retired: Set[int], packs: Packs, chunks: Chunks
) -> None:
    """Pack anew what the index uses of these packs. It comes from the store, and not from the
    workspace, which may have moved on."""

    def retired_pack(address: int, length: int) -> int | None:
        worker.check()
        position = old.pack_of(address, length) if address < old.end else None
        return position if position in retired else None

    sources = (retired_pack(address, length) for _, length, address, _ in index.all_pieces())
    packs.expect(collections.Counter(source for source in sources if source is not None))
    moved = index.folder / "moved"
    with moved.open("xb") as file:
        for offset, length, address, key in index.all_pieces():
            if retired_pack(address, length) is not None:
                address = chunks.place(key, packs.read(address, length))
            file.write(PIECE.pack(offset, length, address, key))
    index.replace_pieces(moved)
