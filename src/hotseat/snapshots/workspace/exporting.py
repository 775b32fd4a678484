"""A snapshot as a POSIX tar, with GNU's extension for sparse files."""

import contextlib
import struct
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from hotseat.snapshots.folders import remove_tree
from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace.cache import Cache
from hotseat.snapshots.workspace.format import FIFO, FILE, FOLDER, HARD_LINK, SYMLINK, Entry
from hotseat.snapshots.workspace.opening import Opened, open_snapshot
from hotseat.snapshots.workspace.table import Table
from hotseat.snapshots.workspace.worker import Worker

_TYPES: dict[int, bytes] = {
    FILE: tarfile.REGTYPE,
    FOLDER: tarfile.DIRTYPE,
    SYMLINK: tarfile.SYMTYPE,
    HARD_LINK: tarfile.LNKTYPE,
    FIFO: tarfile.FIFOTYPE,
}
_WRITE_BYTES = 512 * 1024
_LENGTH = struct.Struct("<Q")


async def export_tar(
    layers: Sequence[Layer],
    blobs: Blobs,
    out: IO[bytes] | Callable[[bytes], Awaitable[object]],
    *,
    scratch: Path | None = None,
) -> None:
    """Write to a buffered file, or through a coroutine function. A failure leaves the tar without
    its end. Packs wait in `scratch`, by default the system's temporary folder."""

    def write(data: bytes) -> None:
        if callable(out):
            worker.start(out, data).result()
        else:
            out.write(data)

    def export() -> None:
        folder = Path(tempfile.mkdtemp(prefix="hotseat-export-", dir=scratch))
        worker.cleanup.callback(remove_tree, folder)
        cache = Cache(worker, folder)
        snapshot = open_snapshot(worker, blobs, layers, cache, max_bytes=None, with_data=True)
        buffer = bytearray()
        with contextlib.closing(_Originals(folder, snapshot.root.files)) as originals:
            for part in _tar(snapshot, originals):
                worker.check()
                buffer += part
                if len(buffer) >= _WRITE_BYTES:
                    write(bytes(buffer))
                    buffer.clear()
        write(bytes(buffer) + bytes(2 * tarfile.BLOCKSIZE))

    async with Worker("exported") as worker:
        await worker.run(export)


class _Originals:
    """The headers of the files that have hard links, which repeat their path, mode and time."""

    def __init__(self, folder: Path, capacity: int) -> None:
        self._file = (folder / "originals").open("w+b")
        self._offsets = Table(_LENGTH.size, capacity)

    def close(self) -> None:
        self._file.close()

    def add(self, entry: Entry, path: bytes) -> None:
        self._offsets.put(_LENGTH.pack(entry.number), self._file.seek(0, 2))
        record = b"%d %d %s" % (entry.mode, entry.mtime_ns, path)
        self._file.write(_LENGTH.pack(len(record)) + record)

    def complete(self, link: Entry) -> None:
        self._file.seek(self._offsets.get(_LENGTH.pack(link.size)) or 0)
        (length,) = _LENGTH.unpack(self._file.read(_LENGTH.size))
        mode, mtime_ns, link.target = self._file.read(length).split(b" ", 2)
        link.mode, link.mtime_ns = int(mode), int(mtime_ns)


def _tar(snapshot: Opened, originals: _Originals) -> Iterator[bytes]:
    names: list[bytes] = []
    for entry in snapshot.index.entries():
        names[entry.depth :] = [entry.name]
        path = b"/".join(names)
        if entry.kind == HARD_LINK:
            originals.complete(entry)
        if entry.kind != FILE:
            yield _encode(_header(entry, path))
            continue
        if snapshot.links[entry.number]:
            originals.add(entry, path)
        yield from _file(snapshot, entry, _header(entry, path))


def _file(snapshot: Opened, entry: Entry, header: tarfile.TarInfo) -> Iterator[bytes]:
    header.size = sum(length for _, length, _, _ in snapshot.index.pieces(entry))
    if header.size < entry.size:
        count = map_bytes = 0
        for lines in _sparse_map(snapshot, entry):
            count += 1
            map_bytes += len(lines)
        map_bytes += len(first_line := b"%d\n" % count)
        header.pax_headers = {
            **header.pax_headers,
            "GNU.sparse.major": "1",
            "GNU.sparse.minor": "0",
            "GNU.sparse.name": header.name,
            "GNU.sparse.realsize": str(entry.size),
        }
        header.name = f"GNUSparseFile.0/{entry.number}"
        header.size += map_bytes + len(_padding(map_bytes))
        yield _encode(header) + first_line
        yield from _sparse_map(snapshot, entry)
        yield _padding(map_bytes)
    else:
        yield _encode(header)
    for _, length, address, _ in snapshot.index.pieces(entry):
        yield snapshot.packs.read(address, length)
    yield _padding(header.size)


def _sparse_map(snapshot: Opened, entry: Entry) -> Iterator[bytes]:
    # GNU tar begins each range at a block, so pieces that touch must be given as one.
    start = end = 0
    for offset, length, _, _ in snapshot.index.pieces(entry):
        if offset > end:
            if end:
                yield b"%d\n%d\n" % (start, end - start)
            start = offset
        end = offset + length
    if end:
        yield b"%d\n%d\n" % (start, end - start)
    if end < entry.size:
        yield b"%d\n0\n" % entry.size


def _header(entry: Entry, path: bytes) -> tarfile.TarInfo:
    header = tarfile.TarInfo(path.decode("utf-8", "surrogateescape"))
    header.type = _TYPES[entry.kind]
    header.mode = 0o777 if entry.kind == SYMLINK else entry.mode
    header.linkname = entry.target.decode("utf-8", "surrogateescape")
    header.mtime = entry.mtime_ns // 1_000_000_000
    seconds, nanoseconds = divmod(abs(entry.mtime_ns), 1_000_000_000)
    if nanoseconds:
        sign = "-" if entry.mtime_ns < 0 else ""
        header.pax_headers = {"mtime": f"{sign}{seconds}.{nanoseconds:09}"}
    return header


def _encode(header: tarfile.TarInfo) -> bytes:
    return header.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
