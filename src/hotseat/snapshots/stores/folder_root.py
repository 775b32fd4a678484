"""The folder of a store: its marker, and the threads on which its disk is used."""

import asyncio
import contextlib
import errno
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from hotseat.snapshots.stores.durable import locked, sync_folder, write_file
from hotseat.snapshots.stores.marker import new_marker, parse_marker, require_marker
from hotseat.snapshots.stores.protocol import SnapshotUnavailable, StoreFull

T = TypeVar("T")

_THREADS = 32
# In several files, since a disk may run out of either bytes or inodes.
_SPARE_FILES, _SPARE_FILE_BYTES = 16, 16 * 1024


class FolderRoot:
    def __init__(self, path: Path, expected: str | None) -> None:
        self.path = path.absolute()
        self.name = f"the snapshot folder {self.path}"
        self.expected = expected
        # Its own, so that a wake does not queue behind other seats' packing.
        self._threads = ThreadPoolExecutor(_THREADS, "snapshot-folder")
        self._spare = [self.path / "spare" / str(number) for number in range(_SPARE_FILES)]
        self._has_spare = False
        self._lending = asyncio.Lock()

    async def run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except OSError as error:
            problem = f"{self.name} cannot be used: {error}"
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreFull(f"{problem}; make room on its disk", self._spare_room) from None
            raise SnapshotUnavailable(f"{problem}; check its disk and permissions") from None

    async def read(self, work: Callable[[], T]) -> T:
        """The marker is checked afterwards, so that what was missing was missing from the store."""

        def checked() -> T:
            try:
                return work()
            finally:
                self._check()

        return await self.run(checked)

    async def write(self, work: Callable[[], T]) -> T:
        def checked() -> T:
            self._check()
            done = work()
            if not self._has_spare and not self._lending.locked():
                self._set_spare_aside()
            return done

        return await self.run(checked)

    def marker(self) -> str | None:
        try:
            text = (self.path / "marker").read_text("ascii", "replace")
        except FileNotFoundError:
            return None
        return parse_marker(self.name, text.strip())

    def create_marker(self) -> str:
        if self.expected is not None:
            self._check()
            return self.expected
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.path):
            if (marker := self.marker()) is None:
                sync_folder(self.path.parent)
                marker = new_marker()
                write_file(self.path / "marker", f"{marker}\n".encode())
            return marker

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)

    @contextlib.asynccontextmanager
    async def _spare_room(self) -> AsyncIterator[None]:
        def give_up() -> None:
            self._has_spare = False
            for path in self._spare:
                path.unlink(missing_ok=True)

        async with self._lending:
            await self.write(give_up)
            try:
                yield
            finally:
                await self.run(self._set_spare_aside)

    def _set_spare_aside(self) -> None:
        with contextlib.suppress(OSError):
            self._spare[0].parent.mkdir(mode=0o700, exist_ok=True)
            for path in self._spare:
                if not path.exists() or path.stat().st_size < _SPARE_FILE_BYTES:
                    path.write_bytes(os.urandom(_SPARE_FILE_BYTES))  # which no disk compresses
            self._has_spare = True

    def _check(self) -> None:
        require_marker(self.name, self.marker(), self.expected)
