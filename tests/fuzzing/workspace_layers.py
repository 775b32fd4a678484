"""A workspace's index, given sound digests so that it is read: a refusal that leaves the folder
empty, or a tree whose export tarfile reads."""

import asyncio
import io
import os
import tarfile

import msgspec
import zstandard

from fuzzing.folders import fenced
from harness.workspaces import MIB, MemoryBlobs
from hotseat.snapshots.stores.protocol import SnapshotCorrupt
from hotseat.snapshots.workspace import WorkspaceError, export_tar, format, restore
from hotseat.snapshots.workspace.format import PIECE, Chunk, Entry, Kind, Pack, Root

WORDS = [b"..", b".", b"/", b"../victim", b"\xff" * 8, b"\xff" * 7 + b"\x7f", bytes(8)]

_NEXT = b"<next>"
_DATA = b"0123456789"


def seeds():
    """Entries, pieces, JSON that overrides fields of the root, and bytes to end the pack."""
    entries = [
        Entry(Kind.FOLDER, 0, b"a", 0o750, 1),
        Entry(Kind.FILE, 1, b"b", 0o644, 2, size=9000, pieces=2),
        Entry(Kind.SYMLINK, 1, b"c", 0o777, 3, target=b"../.."),
        Entry(Kind.HARD_LINK, 0, b"d", 0, 0),
        Entry(Kind.HARD_LINK, 0, b"e", 0, 0),
        Entry(Kind.FIFO, 0, b"f", 0o600, -4),
    ]
    index = b"".join(entry.encode() for entry in entries)
    pieces = PIECE.pack(0, 4, 0, bytes(20)) + PIECE.pack(8192, 6, 4, bytes(20))
    yield _NEXT.join((index, pieces, b"{}", b""))
    yield _NEXT.join((index, pieces, b'{"files": 6, "workspaceBytes": 10}', b""))
    yield _NEXT.join((Entry(Kind.FILE, 0, b"a", 0o600, 0).encode(), b"", b"{}", b""))


def run(data):
    blobs = MemoryBlobs()
    layers = _forged(blobs, *(data + _NEXT * 3).split(_NEXT)[:4])
    with fenced() as folder:
        return asyncio.run(_restores(layers, blobs, folder))


async def _restores(layers, blobs, folder):
    workspace, scratch = folder / "workspace", folder / "scratch"
    workspace.mkdir()
    scratch.mkdir()
    try:
        await restore(layers, blobs, workspace, scratch=scratch, max_bytes=MIB)
    except (SnapshotCorrupt, WorkspaceError):
        assert not os.listdir(workspace)
        return False
    finally:
        assert sorted(os.listdir(folder)) == ["scratch", "workspace"]
    await export_tar(layers, blobs, out := io.BytesIO())
    with tarfile.open(fileobj=io.BytesIO(out.getvalue())) as tar:
        assert {name for name in tar.getnames() if "/" not in name} == set(os.listdir(workspace))
    return True


def _forged(blobs, entries, pieces, overrides, tail):
    content = _DATA + entries + pieces
    pack = zstandard.compress(content) + tail
    pack_layer = format.layer_of(format.PACK_TYPE, pack)
    files = 0
    try:
        for _ in format.decode_entries(io.BytesIO(entries)):
            files += 1
    except SnapshotCorrupt:
        files += 1
    whole_pieces = PIECE.iter_unpack(pieces[: len(pieces) - len(pieces) % PIECE.size])
    root = Root(
        files,
        sum(length for _, length, _, _ in whole_pieces),
        (Pack(pack_layer.digest, 0, len(content)),),
        _chunks(len(_DATA), entries),
        _chunks(len(_DATA + entries), pieces),
    )
    text = msgspec.json.encode(root)
    if overrides != b"{}":
        text = text[:-1] + b"," + overrides[1:]
    root_layer = format.layer_of(format.ROOT_TYPE, text)
    blobs.blobs = {root_layer.digest: text, pack_layer.digest: pack}
    return root_layer, pack_layer


def _chunks(address, data):
    return (Chunk(address, len(data), format.key_of(data)),) if data else ()
