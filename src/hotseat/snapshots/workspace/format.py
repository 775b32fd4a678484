"""The records of version 1. Changing one needs new media types, and a reader for the old."""

import bisect
import enum
import hashlib
import stat
import struct
from collections.abc import Iterator, Sequence
from typing import IO, Annotated

import msgspec

from hotseat.model.text import quoted
from hotseat.snapshots.stores.protocol import Layer, SnapshotCorrupt

ROOT_TYPE = "application/vnd.hotseat.workspace.root.v1+json"
PACK_TYPE = "application/vnd.hotseat.workspace.pack.v1+zstd"

MAX_ROOT_BYTES = 4 * 1024 * 1024
MAX_CHUNK_BYTES = 512 * 1024
MAX_WINDOW_BYTES = 4 * 1024 * 1024
MAX_NAME_BYTES = 1023
MAX_TARGET_BYTES = 4095
# A pack may hold this much that nothing refers to, however small it is.
SPARE_BYTES = 64 * 1024
KEY_BYTES = 20
# Owners are not kept, so a set-ID program would run as whoever restored it.
FILE_MODES = 0o7777 & ~(stat.S_ISUID | stat.S_ISGID)

# Kind, depth, mode, seconds, nanoseconds, size, pieces, and the lengths of name and target.
_ENTRY = struct.Struct("<BHHqIQIHH")
# Offset in the file, length, address, key.
PIECE = struct.Struct(f"<QIQ{KEY_BYTES}s")
Piece = tuple[int, int, int, bytes]

_Natural = Annotated[int, msgspec.Meta(ge=0, lt=1 << 61)]


class Kind(enum.IntEnum):
    FILE = 1
    FOLDER = 2
    SYMLINK = 3
    HARD_LINK = 4
    FIFO = 5


# Looking a member up on its class is slow enough to show in a loop over files.
FILE, FOLDER, SYMLINK, HARD_LINK, FIFO = Kind


class Entry(msgspec.Struct, gc=False):
    """One name in the tree. Entries come depth first, and a folder's in the order of their names.

    A hard link's `size` is the `number` of the file that it shares. `number` and `first_piece`
    count the files and pieces before this entry, and are not stored.
    """

    kind: int
    depth: int
    name: bytes
    mode: int
    mtime_ns: int
    size: int = 0
    target: bytes = b""
    pieces: int = 0
    number: int = 0
    first_piece: int = 0

    def encode(self) -> bytes:
        seconds, nanoseconds = divmod(self.mtime_ns, 1_000_000_000)
        name, target = self.name, self.target
        head = _ENTRY.pack(
            self.kind,
            self.depth,
            self.mode,
            seconds,
            nanoseconds,
            self.size,
            self.pieces,
            len(name),
            len(target),
        )
        return head + name + target


def decode_entries(file: IO[bytes]) -> Iterator[Entry]:
    number = first = 0
    while head := file.read(_ENTRY.size):
        if len(head) < _ENTRY.size:
            raise malformed("its entries end early")
        kind, depth, mode, seconds, nanoseconds, size, pieces, named, aimed = _ENTRY.unpack(head)
        name, target = file.read(named), file.read(aimed) if aimed else b""
        if len(name) < named or len(target) < aimed:
            raise malformed("its entries end early")
        if nanoseconds >= 1_000_000_000:
            raise malformed("an entry has an impossible time")
        mtime_ns = seconds * 1_000_000_000 + nanoseconds
        yield Entry(kind, depth, name, mode, mtime_ns, size, target, pieces, number, first)
        number += kind == FILE
        first += pieces


class Pack(msgspec.Struct, frozen=True):
    """A layer that decompresses to the `length` bytes at the addresses from `start` on."""

    digest: str
    start: _Natural
    length: _Natural


class Chunk(msgspec.Struct, frozen=True, array_like=True):
    address: _Natural
    length: Annotated[int, msgspec.Meta(gt=0, le=MAX_CHUNK_BYTES)]
    key: Annotated[bytes, msgspec.Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]


class Root(msgspec.Struct, frozen=True, rename="camel"):
    """The first layer. The others are its packs, in this order."""

    files: _Natural
    workspace_bytes: _Natural
    packs: tuple[Pack, ...]
    entries: tuple[Chunk, ...]
    pieces: tuple[Chunk, ...]


def check_types(layers: Sequence[Layer]) -> None:
    if not layers:
        raise malformed("it has no layers")
    for position, layer in enumerate(layers):
        if layer.media_type not in (ROOT_TYPE, PACK_TYPE):
            raise SnapshotCorrupt(
                f"the snapshot has a layer of the unknown format {quoted(layer.media_type)}; "
                "use the release of Hotseat that wrote it, or a newer one"
            )
        if (layer.media_type == ROOT_TYPE) != (position == 0):
            raise malformed("its layers are out of order")
    if layers[0].size > MAX_ROOT_BYTES:
        raise malformed("its root is too long")


def decode_root(data: bytes, layers: Sequence[Layer]) -> Root:
    """What the root's packs and index can expand to is in proportion to its two totals."""
    try:
        root = msgspec.json.decode(data, type=Root)
    except (ValueError, RecursionError):
        raise malformed("its root cannot be read") from None
    if [pack.digest for pack in root.packs] != [layer.digest for layer in layers[1:]]:
        raise malformed("its layers are not those that its root names")
    end = 0
    for pack in root.packs:
        if pack.start < end:
            raise malformed("its packs overlap")
        end = pack.start + pack.length
    index_bytes = sum(chunk.length for chunk in root.entries + root.pieces)
    most_per_file = _ENTRY.size + MAX_NAME_BYTES + MAX_TARGET_BYTES + PIECE.size
    if index_bytes > root.files * most_per_file + root.workspace_bytes:
        raise malformed("its index is too long for its files")
    used = root.workspace_bytes + index_bytes
    if sum(max(pack.length - SPARE_BYTES, 0) for pack in root.packs) > 2 * used:
        raise malformed("its packs are too long for its files")
    return root


class Addresses:
    """Finds the pack that holds a chunk."""

    def __init__(self, packs: Sequence[Pack]) -> None:
        self._starts = [pack.start for pack in packs]
        self._ends = [pack.start + pack.length for pack in packs]
        self.end = self._ends[-1] if packs else 0

    def pack_of(self, address: int, length: int) -> int:
        position = bisect.bisect(self._starts, address) - 1
        if position < 0 or address + length > self._ends[position]:
            raise malformed("it refers to data in none of its packs")
        return position


def key_of(data: bytes | memoryview) -> bytes:
    # A faster hash would let whoever supplies two files make one replace the other.
    return hashlib.sha256(data).digest()[:KEY_BYTES]


def layer_of(media_type: str, data: bytes) -> Layer:
    return Layer(media_type, f"sha256:{hashlib.sha256(data).hexdigest()}", len(data))


def malformed(problem: str) -> SnapshotCorrupt:
    return SnapshotCorrupt(f"the snapshot is damaged: {problem}; restore an earlier one")
