"""The folder of a store: its marker, and the threads on which its disk is used."""

import asyncio
import errno
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from hotseat.snapshots.stores.durable import locked, sync_folder, write_file
from hotseat.snapshots.stores.marker import new_marker, parse_marker, require_marker
from hotseat.snapshots.stores.protocol import SnapshotUnavailable

T = TypeVar("T")

_THREADS = 32


class FolderRoot:
    def __init__(self, path: Path, expected: str | None) -> None:
        self.path = path.absolute()
        self.name = f"the snapshot folder {self.path}"
        self.expected = expected
        # Its own, so that a wake does not queue behind other seats' packing.
        self._threads = ThreadPoolExecutor(_THREADS, "snapshot-folder")

    async def run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cure = "make room on its disk" if full else "check its disk and permissions"
            raise SnapshotUnavailable(f"{self.name} cannot be used: {error}; {cure}") from None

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
            return work()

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

    def _check(self) -> None:
        require_marker(self.name, self.marker(), self.expected)
