import base64
import contextlib
import os
import random

import msgspec
import pytest
import zstandard

from harness.workspaces import MIB, described, digest_of
from hotseat.snapshots.stores.protocol import Layer, SnapshotCorrupt
from hotseat.snapshots.workspace import WorkspaceError
from hotseat.snapshots.workspace.format import (
    FILE,
    FOLDER,
    HARD_LINK,
    PACK_TYPE,
    PIECE,
    ROOT_TYPE,
    SYMLINK,
    Chunk,
    Entry,
    Pack,
    Root,
    key_of,
)

# Written by the first release with snapshots. Every later one must restore it.
VERSION_1 = {
    "application/vnd.hotseat.workspace.root.v1+json": (
        "eyJmaWxlcyI6Niwid29ya3NwYWNlQnl0ZXMiOjksInBhY2tzIjpbeyJkaWdlc3QiOiJzaGEyNTY6ZjRiYjBlM2Uy"
        "NWI1MjkzNjAyYTc4MGE3YzUwNTYyZTgwOGQxNDUyNDYyODhjM2ZkN2M2NGRiYzY4NDU0YmNjNiIsInN0YXJ0Ijow"
        "LCJsZW5ndGgiOjMzMX1dLCJlbnRyaWVzIjpbWzksMjQyLCJYUEg2d2pPbWlMdk9sMU8wQjdUSU95ZWFJaUE9Il1d"
        "LCJwaWVjZXMiOltbMjUxLDgwLCJDalBGdlRzM2oyeUZyRDdySU5XVlhBdWVDMGM9Il1dfQ=="
    ),
    "application/vnd.hotseat.workspace.pack.v1+zstd": (
        "KLUv/QBIdQYAksooNHBrswbAHBhaIAGFlNQAWwMQUqTzPIqSyS8l5ScVivrsFXbs/9EhFfbeP/89mQ3b0ku2TAGS"
        "jKvweZmBDsDTWFwWNhEeS0f6gOOhIkGxUTloTAwiFROYrmMALbUbYLU//rBawnjIoRXbOGvRTMC6GoJFK7Zx9ur4"
        "L0mb2X864R8FNJv/NFEdf/TD2DCEV16zEvxxSAiC8i8/3/Dio4tKqs4psREAIADkOwiZcwRq5gVMQTv8wuEgBQ9W"
        "gHuXcGTug5rZQcYqddQGGAM="
    ),
}


def give(seat, *blobs):
    seat.blobs.blobs = {digest_of(data): data for _, data in blobs}
    seat.layers = [Layer(kind, digest_of(data), len(data)) for kind, data in blobs]


def forge(seat, entries, pieces=(), /, *, compress=zstandard.compress, alter=bytes, **fields):
    """A snapshot with sound digests, whose data is `data` at address 0."""
    index = b"".join(entry.encode() for entry in entries)
    listed = b"".join(PIECE.pack(*piece, bytes(20)) for piece in pieces)
    both = alter(index + listed)
    index, listed = both[: len(index)], both[len(index) :]
    pack = compress(b"data" + both)
    root = Root(
        len(entries),
        sum(length for _, length, _ in pieces),
        (Pack(digest_of(pack), 0, 4 + len(both)),),
        (Chunk(4, len(index), key_of(index)),),
        (Chunk(4 + len(index), len(listed), key_of(listed)),) if listed else (),
    )
    root = msgspec.json.encode(msgspec.structs.replace(root, **fields))
    give(seat, (ROOT_TYPE, root), (PACK_TYPE, pack))


def entry(kind, name=b"a", depth=0, mode=0o600, **fields):
    return Entry(kind, depth, name, mode, 0, **fields)


def refused(seat, cause):
    with pytest.raises(SnapshotCorrupt, match=cause):
        seat.restore()
    assert not os.listdir(seat.workspace)
    assert sorted(os.listdir(seat.folder)) == ["scratch", "workspace"]


def test_a_snapshot_of_version_1_restores(seat):
    give(seat, *((kind, base64.b64decode(data)) for kind, data in VERSION_1.items()))

    time, text = 1_700_000_000_123_456_789, (digest_of(b"hello\n"), b"link")
    assert described(seat.restore().workspace) == {
        b"folder": ("drwxr-x---", time, None),
        b"folder/\xff\n": ("-rw-r-----", time, text),
        b"link": ("-rw-r-----", time, text),
        b"pipe": ("prw-------", time, None),
        b"python": ("lrwxrwxrwx", time, b"/usr/bin/python3"),
        b"sparse": ("-rwxr-xr-x", time, (digest_of(bytes(MIB) + b"end"), b"sparse")),
    }
    assert not seat.save().changed


ONE_PIECE = entry(FILE, size=4, pieces=1)


@pytest.mark.parametrize(
    ("entries", "pieces", "cause"),
    [
        *(([entry(FILE, name)], [], "name") for name in (b"..", b".", b"../x", b"/x", b"a\0")),
        ([entry(FILE, b"")], [], "order"),
        ([entry(FILE), entry(FILE)], [], "order"),
        ([entry(SYMLINK, target=b".."), entry(FILE, depth=1)], [], "order"),
        ([entry(SYMLINK, target=b".."), entry(FOLDER)], [], "order"),
        ([entry(SYMLINK)], [], "target"),
        ([entry(HARD_LINK)], [], "no earlier file"),
        ([entry(9)], [], "unknown kind"),
        ([entry(FILE, mode=0o4755)], [], "mode"),
        ([entry(FILE, size=1 << 63)], [], "size"),
        ([ONE_PIECE], [], "end early"),
        ([ONE_PIECE], [(1, 4, 0)], "size"),
        ([ONE_PIECE], [(0, 4, 999)], "none of its packs"),
        ([ONE_PIECE], [(0, 4, 0), (0, 4, 0)], "add up"),
        ([entry(FILE, size=4, pieces=2)], [(0, 4, 0), (0, 4, 0)], "overlap"),
    ],
)
def test_a_hostile_index_is_refused(seat, entries, pieces, cause):
    forge(seat, entries, pieces)

    refused(seat, cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workspace_bytes": 1}, "add up"),
        ({"files": 2}, "add up"),
        ({"files": -1}, "root cannot be read"),
        ({"packs": ()}, "not those"),
        ({"entries": (Chunk(0, 4, bytes(20)),)}, "does not match"),
        ({"entries": (Chunk(0, 400_000, bytes(20)),)}, "index is too long"),
        ({"compress": lambda data: data}, "cannot be decompressed"),
        ({"compress": lambda data: zstandard.compress(data)[:-5]}, "ends early"),
        ({"compress": lambda data: zstandard.compress(data + bytes(MIB)) * 5000}, "longer than"),
    ],
)
def test_a_root_or_a_pack_that_lies_is_refused(seat, options, cause):
    forge(seat, [ONE_PIECE], [(0, 4, 0)], **options)

    refused(seat, cause)


def test_a_bomb_that_its_root_declares_is_not_fetched(seat):
    pack = zstandard.compress(bytes(MIB)) * 5000
    forge(
        seat, [entry(FILE)], compress=lambda _: pack, packs=[Pack(digest_of(pack), 0, 5000 * MIB)]
    )

    refused(seat, "packs are too long")
    assert seat.blobs.pulled == seat.layers[:1]


def test_any_flipped_byte_of_an_index_is_refused_or_harmless(seat):
    entries = [entry(FOLDER), entry(FILE, depth=1, size=4, pieces=1), entry(HARD_LINK, b"b")]
    for at in range(0, 142, 5):
        woken = seat.successor()

        def flip(data, at=at):
            return data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]

        forge(woken, entries, [(0, 4, 0)], alter=flip)
        with contextlib.suppress(SnapshotCorrupt, WorkspaceError):
            woken.restore()


def test_an_unknown_version_or_a_wrong_list_of_layers_is_refused(seat):
    forge(seat, [entry(FILE)])
    root, pack = seat.layers
    newer = Layer(ROOT_TYPE.replace("v1", "v2"), root.digest, root.size)
    for seat.layers, cause in (
        ([newer, pack], r"unknown format.*v2.*newer"),
        ([pack, root], "out of order"),
        ([root], "not those"),
        ([], "no layers"),
    ):
        refused(seat, cause)


def test_damage_found_after_files_were_written_leaves_the_folder_empty(seat):
    seat.write("a/first")
    seat.write("b", random.randbytes(18 * MIB))
    seat.blobs.blobs[seat.save().layers[2].digest] += b"!"

    refused(seat.successor(), "damaged")
