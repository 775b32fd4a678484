"""A tar to import: InvalidInput, or the same snapshot however it is cut, which then restores."""

import asyncio

from fuzzing import archives
from fuzzing.cutting import cut
from fuzzing.folders import fenced
from harness.workspaces import MIB, MemoryBlobs
from hotseat.model.errors import InvalidInput
from hotseat.snapshots.workspace import restore
from hotseat.snapshots.workspace.importing import import_tar

WORDS = archives.WORDS


def seeds():
    yield from (b"\xf0" + tar for tar in archives.tars())
    yield from (b"\xf1" + text + b"\np pipe" for text in archives.LISTS)


def run(data):
    if not data:
        return False
    tar = archives.tar_of(data[1:]) if data[0] % 2 else archives.mended(data[1:])
    with fenced() as folder:
        return asyncio.run(_imports(tar, data[0], folder))


async def _imports(tar, choice, folder):
    blobs = MemoryBlobs()
    taken, again = await _taken([tar], blobs), await _taken(cut(tar, choice, 450), blobs)
    if isinstance(taken, str):
        assert taken == again
        assert taken.isprintable()
        return False
    # Not the layers: a folder that the tar only implies has the time of the import.
    assert taken[1:] == again[1:]
    workspace, scratch = folder / "workspace", folder / "scratch"
    workspace.mkdir()
    scratch.mkdir()
    await restore(taken.layers, blobs, workspace, scratch=scratch, max_bytes=MIB)
    return True


async def _taken(pieces, blobs):
    coming = iter(pieces)

    async def read():
        return next(coming, b"")

    try:
        return await import_tar(read, blobs, max_bytes=MIB)
    except InvalidInput as error:
        return str(error)
