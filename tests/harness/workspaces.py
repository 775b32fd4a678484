"""A seat's workspace and blobs without a server, and a way to compare two trees."""

import asyncio
import contextlib
import hashlib
import os
import stat
import tempfile
from pathlib import Path

from hotseat.snapshots.stores.protocol import SnapshotCorrupt
from hotseat.snapshots.workspace import restore, save

MIB = 1024 * 1024


class MemoryBlobs:
    def __init__(self):
        self.blobs = {}
        self.pushed = []
        self.pulled = []

    async def has(self, digest):
        return digest in self.blobs

    async def push(self, layer, data):
        data = data if isinstance(data, bytes) else data.read_bytes()
        assert (digest_of(data), len(data)) == (layer.digest, layer.size)
        self.blobs.setdefault(layer.digest, data)
        self.pushed.append(layer)

    async def pull(self, layer):
        self.pulled.append(layer)
        data = self.blobs.get(layer.digest, b"")
        for start in range(0, len(data), 100_000):
            yield data[start : start + 100_000]
        if digest_of(data) != layer.digest:
            raise SnapshotCorrupt(f"{layer.digest} is missing or damaged")


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Seat:
    """`layers` is its last snapshot."""

    def __init__(self, folder, blobs=None, layers=()):
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.workspace, self.scratch = self.folder / "workspace", self.folder / "scratch"
        self.workspace.mkdir()
        self.scratch.mkdir()
        self.blobs, self.layers = blobs or MemoryBlobs(), layers

    def write(self, name, data=b"data"):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def saving(self, **options):
        options = {"previous": self.layers, "max_bytes": 1024 * MIB, **options}
        return save(self.workspace, self.blobs, scratch=self.scratch, **options)

    def save(self, **options):
        saved = asyncio.run(self.saving(**options))
        self.layers = saved.layers
        return saved

    def restoring(self, **options):
        options = {"scratch": self.scratch, "max_bytes": 1024 * MIB, **options}
        return restore(self.layers, self.blobs, self.workspace, **options)

    def restore(self, **options):
        asyncio.run(self.restoring(**options))
        return self

    def successor(self):
        """An empty instance of the same seat."""
        return Seat(self.folder, self.blobs, self.layers)

    def assert_wakes_the_same(self):
        woken = self.successor().restore()
        assert described(woken.workspace) == described(self.workspace)
        return woken


def described(root):
    """All that a snapshot keeps, by path."""
    found, first_names, folders = {}, {}, [os.fsencode(root)]
    while folders:
        folder = folders.pop()
        for path in sorted(os.path.join(folder, name) for name in os.listdir(folder)):
            status, name = os.lstat(path), path[len(os.fsencode(root)) + 1 :]
            content = None
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            elif stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    content = digest_of(file.read()), first_names.setdefault(status.st_ino, name)
            found[name] = (stat.filemode(status.st_mode), status.st_mtime_ns, content)
    return found


@contextlib.contextmanager
def as_ordinary_user():
    """Root is stopped by no mode."""
    if os.geteuid():
        yield
        return
    os.seteuid(65534)
    try:
        yield
    finally:
        os.seteuid(0)
