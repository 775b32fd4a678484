"""An agent's side of the folder that `wire/memory.py` describes. All that it reads is hostile."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from hotseat.model.errors import HotseatError
from hotseat.model.text import visible
from hotseat.snapshots.folders import remove_tree
from hotseat.snapshots.memory import layers
from hotseat.snapshots.memory.layers import MemoryLost
from hotseat.snapshots.stores.protocol import Blobs, Layer
from hotseat.snapshots.workspace.descent import OPEN_FOLDER
from hotseat.wire import control, memory
from hotseat.wire.control import InstanceFolder
from hotseat.wire.memory import Order, Outcome, Record

T = TypeVar("T")

FILES_ONLY = "its latest snapshot has only files"

_MAX_NOTE_BYTES = 16 * 1024
_MAX_FACTS = 16


class Left(NamedTuple):
    """What an instance that has ended left of its memory: a dump's facts, or why there is none."""

    facts: dict[str, str]
    lost: str | None


class MemoryFolder:
    def __init__(self, folder: InstanceFolder) -> None:
        self._path = Path(folder.root, memory.FOLDER)

    def order(self, order: Order) -> None:
        try:
            (self._path / memory.ORDER).write_bytes(control.encode(order))
        except OSError as error:
            raise HotseatError(f"the instance cannot be told of its memory: {error}") from None

    async def unpack(self, saved: Sequence[Layer], blobs: Blobs) -> str | None:
        """Before any of the tenant's code has run. Says why it could not."""
        if not saved:
            return FILES_ONLY
        try:
            (self._path / memory.ARRIVING).mkdir()
            with self._opened(memory.ARRIVING) as arriving:
                await layers.pull(saved, blobs, arriving)
        except (HotseatError, OSError) as error:
            await self.clear()
            return str(error)
        return None

    async def take_from(self, other: "MemoryFolder") -> str | None:
        """As `unpack`, from an instance on this disk whose memory is not in the store yet."""

        def link() -> None:
            (self._path / memory.ARRIVING).mkdir()
            with other._opened(memory.LEAVING) as old, self._opened(memory.ARRIVING) as new:
                for name, _ in layers.list_images(old).files:
                    os.link(name, name, src_dir_fd=old, dst_dir_fd=new, follow_symlinks=False)

        left = other.left()
        if left is None or left.lost:
            return left.lost if left else FILES_ONLY
        try:
            await asyncio.to_thread(link)
        except (HotseatError, OSError) as error:
            await self.clear()
            return str(error)
        return None

    async def clear(self) -> None:
        await asyncio.to_thread(remove_tree, self._path / memory.ARRIVING)

    def outcome(self) -> str | None:
        """After the assignment of a seat that was woken: why its memory is lost, if it is."""
        outcome = self._decode(Outcome, memory.OUTCOME)
        if outcome is None:
            return "its instance did not say that it was restored"
        return None if outcome["lost"] is None else _shown(outcome["lost"])

    def left(self) -> Left | None:
        """Once the instance has ended. None unless it had `state: memory`."""
        if self._read(memory.ORDER) is None:
            return None
        record = self._decode(Record, memory.LEAVING, memory.RECORD)
        if record is None:
            failure = (self._read(memory.FAILURE) or b"").decode(errors="replace")
            return Left({}, _shown(failure) or "its instance ended without saving it")
        if record["boot"] != memory.boot():
            return Left({}, "the machine went down before it was stored")
        facts = itertools.islice(record["facts"].items(), _MAX_FACTS)
        return Left({n: _shown(v) for n, v in facts if n.isalpha() and len(n) < 32}, None)

    async def push(self, blobs: Blobs, max_bytes: int) -> tuple[Layer, ...]:
        """Raises HotseatError."""
        try:
            with self._opened(memory.LEAVING) as leaving:
                return await layers.push(leaving, blobs, max_bytes)
        except OSError as error:
            raise MemoryLost(f"its images cannot be read: {error.strerror}") from None

    @contextlib.contextmanager
    def _opened(self, *names: str) -> Iterator[int]:
        with contextlib.ExitStack() as opened:
            folder = None
            for name in (str(self._path), *names):
                folder = os.open(name, OPEN_FOLDER, dir_fd=folder)
                opened.callback(os.close, folder)
            assert folder is not None
            yield folder

    def _read(self, *names: str) -> bytes | None:
        with contextlib.suppress(OSError), self._opened(*names[:-1]) as folder:
            file = os.open(names[-1], layers.OPEN_FILE, dir_fd=folder)
            try:
                return os.pread(file, _MAX_NOTE_BYTES, 0)
            finally:
                os.close(file)
        return None

    def _decode(self, kind: type[T], *names: str) -> T | None:
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(self._read(*names) or b"", type=kind)
        return None


def _shown(text: str) -> str:
    return visible(text[: memory.MAX_REASON_CHARACTERS])
