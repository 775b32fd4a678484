"""Images and notes, as a tenant or a damaged store may hand them over."""

import asyncio
import json
import os
import random

import pytest
import zstandard

from hotseat.snapshots.memory.folder import MemoryFolder
from hotseat.snapshots.memory.layers import PART_BYTES, PART_TYPE, ROOT_TYPE, MemoryLost
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.stores.protocol import Layer
from hotseat.wire.control import InstanceFolder
from hotseat.wire.memory import boot

REST = {"outputs": [], "root": 300, "runtime": 301}


class Blobs(dict):
    async def push(self, layer, data):
        self[layer.digest] = data

    async def pull(self, layer):
        yield self[layer.digest]

    def add(self, kind, data):
        self[digest_of(data)] = data
        return Layer(kind, digest_of(data), len(data))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "memory/leaving").mkdir(parents=True)
    (tmp_path / "memory/order.json").touch()
    return tmp_path / "memory"


@pytest.fixture
def folder(path):
    return MemoryFolder(InstanceFolder(path.parent))


def test_images_come_back_whole_wherever_the_parts_are_cut(path, folder):
    sizes = {"a": 0, "b": PART_BYTES - 1, "c": 1, "d": 0, "e": PART_BYTES + 7, "f": 3}
    images = {name: random.randbytes(size) for name, size in sizes.items()}
    for name, data in images.items():
        (path / "leaving" / name).write_bytes(data)

    layers = asyncio.run(folder.push(blobs := Blobs(), 3 * PART_BYTES))

    assert asyncio.run(folder.unpack(layers, blobs)) is None
    assert {file.name: file.read_bytes() for file in (path / "arriving").iterdir()} == images


@pytest.mark.parametrize("linked", ["leaving/image", "leaving"])
def test_no_link_of_the_tenants_is_followed(path, folder, tmp_path, linked):
    (outside := tmp_path / "outside").mkdir()
    (outside / "image").write_text("private")
    if linked == "leaving":
        (path / linked).rmdir()
    (path / linked).symlink_to(outside / linked.partition("/")[2])

    with pytest.raises(MemoryLost):
        asyncio.run(folder.push(blobs := Blobs(), 1000))

    assert not blobs


@pytest.mark.parametrize(
    ("files", "content"),
    [
        ([["../escaped", 1]], b"x"),
        ([["twice", 1], ["twice", 1]], b"xx"),
        ([["short", 2]], b"x"),
        ([["endless", 1 << 60]], b"x"),
    ],
)
def test_a_false_list_of_images_leaves_nothing(path, folder, files, content):
    blobs = Blobs()
    root = blobs.add(ROOT_TYPE, json.dumps({"files": files}).encode())
    part = blobs.add(PART_TYPE, zstandard.compress(content))

    assert asyncio.run(folder.unpack([root, part], blobs))

    assert sorted(os.listdir(path)) == ["leaving", "order.json"]


def test_a_dump_counts_only_with_a_record_from_this_boot(path, folder):
    record = path / "leaving/record.json"
    os.mkfifo(record)
    assert folder.left().lost
    record.unlink()
    record.write_text(json.dumps({"facts": {}, "boot": "another", **REST}))
    assert "went down" in folder.left().lost
    record.write_text(json.dumps({"facts": {"cpu": "x" * 5000}, "boot": boot(), **REST}))
    assert folder.left() == ({"cpu": "x" * 500}, None)
