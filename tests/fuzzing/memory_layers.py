"""A list of memory images and its parts: MemoryLost, or just the files that were listed."""

import asyncio
import json
import os

import zstandard

from fuzzing.folders import fenced
from harness.workspaces import MemoryBlobs
from hotseat.snapshots.memory import layers
from hotseat.snapshots.workspace.format import layer_of

WORDS = [b"../victim", b"..", b"/", b"\\u0000", b"\\n", b"4194304", b"9" * 20, b'["a",0],', b"-1"]

_NEXT = b"<next>"


def seeds():
    yield b'{"files": []}'
    yield b'{"files": [["a.img", 3], ["b", 0], ["c-1", 2]]}' + _NEXT + zstandard.compress(b"hello")
    parts = (zstandard.compress(bytes(layers.PART_BYTES)), zstandard.compress(b"end"))
    yield _NEXT.join((b'{"files": [["pages", %d]]}' % (layers.PART_BYTES + 3), *parts))


def run(data):
    root, *parts = data.split(_NEXT)
    given = {layer_of(layers.PART_TYPE, part): part for part in parts}
    first = layer_of(layers.ROOT_TYPE, root)
    blobs = MemoryBlobs()
    blobs.blobs = {layer.digest: blob for layer, blob in {first: root, **given}.items()}
    with fenced() as folder:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            asyncio.run(layers.pull([first, *given], blobs, descriptor))
        except layers.MemoryLost:
            return False
        finally:
            os.close(descriptor)
        listed = dict(json.loads(root.decode(errors="replace"), parse_int=float)["files"])
        assert {path.name: path.lstat().st_size for path in folder.iterdir()} == listed
        return True
