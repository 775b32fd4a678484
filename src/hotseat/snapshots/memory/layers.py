"""A flat folder of images as layers: a root that lists them, and their bytes end to end in parts.

Nothing is shared with earlier snapshots, so that each part can be unpacked alone and at once.
"""

import asyncio
import bisect
import contextlib
import itertools
import os
import stat
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Annotated

import msgspec
import zstandard

from hotseat.model.errors import HotseatError
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.snapshot import MEMORY_TYPES
from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace.fetching import pull_whole
from hotseat.snapshots.workspace.worker import Worker

ROOT_TYPE = f"{MEMORY_TYPES}root.v1+json"
PART_TYPE = f"{MEMORY_TYPES}part.v1+zstd"
PART_BYTES = 4 * 1024 * 1024
MAX_FILES = 20_000
OPEN_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

_MAX_LAYER_BYTES = PART_BYTES + PART_BYTES // 64
_STEP_BYTES = 256 * 1024
_AT_ONCE = 4

_Name = Annotated[str, msgspec.Meta(pattern=r"^[\w-][\w.-]{0,99}\Z")]
_Size = Annotated[int, msgspec.Meta(ge=0)]


class MemoryLost(HotseatError):
    """The memory cannot be kept or brought back. That says nothing of the files."""


class Root(msgspec.Struct):
    files: list[tuple[_Name, _Size]]

    def __post_init__(self) -> None:
        if len(self.files) > MAX_FILES:
            raise MemoryLost(f"it passes the limit of {MAX_FILES:,} images")


class _Stream:
    def __init__(self, root: Root) -> None:
        self.files = root.files
        self._ends = list(itertools.accumulate(size for _, size in root.files))
        self.size = self._ends[-1] if self._ends else 0
        self.parts = -(-self.size // PART_BYTES)

    def spans(self, part: int) -> Iterator[tuple[str, int, int]]:
        """The name, offset and length of each piece of a file that this part holds."""
        at, end = part * PART_BYTES, min((part + 1) * PART_BYTES, self.size)
        while at < end:
            position = bisect.bisect_right(self._ends, at)
            (name, size), file_end = self.files[position], self._ends[position]
            yield name, at - file_end + size, min(end, file_end) - at
            at = file_end


async def push(folder: int, blobs: Blobs, max_bytes: int) -> tuple[Layer, ...]:
    """Raises MemoryLost and the errors of the store."""
    async with Worker("saved") as worker:
        root = await worker.run(list_images, folder)
        stream = _Stream(root)
        if stream.size > max_bytes:
            raise MemoryLost(f"its {stream.size:,} bytes are more than snapshots.maxSize")
        parts: dict[int, Layer] = {}

        async def push_part(part: int) -> None:
            parts[part], data = await worker.run(_compress, folder, stream, part)
            await blobs.push(parts[part], data)

        await _for_each(push_part, stream.parts)
    data = msgspec.json.encode(root)
    await blobs.push(first := Layer(ROOT_TYPE, digest_of(data), len(data)), data)
    return first, *(parts[part] for part in range(stream.parts))


async def pull(layers: Sequence[Layer], blobs: Blobs, folder: int) -> None:
    """Into an empty folder. Raises MemoryLost and the errors of the store."""
    if [layer.media_type for layer in layers] != [ROOT_TYPE] + [PART_TYPE] * (len(layers) - 1):
        raise MemoryLost("it has the format of another release of Hotseat")
    if any(layer.size > _MAX_LAYER_BYTES for layer in layers):
        raise MemoryLost("one of its layers is too long")
    try:
        stream = _Stream(msgspec.json.decode(await pull_whole(blobs, layers[0]), type=Root))
    except (ValueError, RecursionError):
        raise MemoryLost("its list of images cannot be read") from None
    if stream.parts != len(layers) - 1:
        raise MemoryLost("its layers do not match its list of images")
    async with Worker("restored") as worker:

        async def pull_part(part: int) -> None:
            data = await pull_whole(blobs, layers[1 + part])
            await worker.run(_expand, folder, stream, part, data)

        await worker.run(_create, folder, stream)
        await _for_each(pull_part, stream.parts)


async def _for_each(work: Callable[[int], Awaitable[None]], count: int) -> None:
    waiting = iter(range(count))

    async def take_turns() -> None:
        for part in waiting:
            await work(part)

    try:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_AT_ONCE):
                tasks.create_task(take_turns())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@contextlib.contextmanager
def _losing(activity: str) -> Iterator[None]:
    try:
        yield
    except (OSError, zstandard.ZstdError, msgspec.ValidationError) as error:
        raise MemoryLost(f"its images cannot be {activity}: {error}") from None


@_losing("listed")
def list_images(folder: int) -> Root:
    files = []
    with os.scandir(folder) as entries:
        for entry in itertools.islice(entries, MAX_FILES + 1):
            if not stat.S_ISREG((status := entry.stat(follow_symlinks=False)).st_mode):
                raise MemoryLost("one of its images is not a file")
            files.append((entry.name, status.st_size))
    return msgspec.convert({"files": sorted(files)}, Root)


@_losing("read")
def _compress(folder: int, stream: _Stream, part: int) -> tuple[Layer, bytes]:
    compressor, pieces = zstandard.ZstdCompressor(level=1).compressobj(), []
    for name, offset, length in stream.spans(part):
        with open(os.open(name, OPEN_FILE, dir_fd=folder), "rb", buffering=0) as file:
            if len(data := os.pread(file.fileno(), length, offset)) != length:
                raise MemoryLost("its images changed while they were read")
        pieces.append(compressor.compress(data))
    data = b"".join([*pieces, compressor.flush()])
    return Layer(PART_TYPE, digest_of(data), len(data)), data


@_losing("written")
def _create(folder: int, stream: _Stream) -> None:
    for name, _ in stream.files:
        os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))


@_losing("unpacked")
def _expand(folder: int, stream: _Stream, part: int, data: bytes) -> None:
    reader = zstandard.ZstdDecompressor(max_window_size=PART_BYTES).stream_reader(data)
    step = memoryview(bytearray(_STEP_BYTES))
    for name, offset, length in stream.spans(part):
        with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=folder), "wb") as file:
            file.seek(offset)
            while length:
                if not (count := reader.readinto(step[:length])):
                    raise MemoryLost("one of its layers is too short")
                length -= file.write(step[:count])
