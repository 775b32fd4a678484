"""A folder's names in order, in bounded memory however many there are."""

import heapq
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from hotseat.snapshots.workspace import limits
from hotseat.snapshots.workspace.worker import Worker

_HELD_NAMES = 30_000
_READ_BYTES = 2048
_ENCODING = sys.getfilesystemencoding()


class Listings:
    """The listings of one walk. Those that do not fit are sorted in runs on disk."""

    def __init__(self, worker: Worker, scratch: Path, uncounted: int) -> None:
        self._worker = worker
        self._scratch = scratch
        self._spill: IO[bytes] | None = None
        self._held = 0
        self._listed = -uncounted

    def close(self) -> None:
        if self._spill:
            self._spill.close()

    def names(self, folder: int) -> Iterator[bytes]:
        runs = []
        with os.scandir(folder) as entries:
            while run := [
                entry.name.encode(_ENCODING, "surrogateescape")
                for entry in itertools.islice(entries, _HELD_NAMES)
            ]:
                self._worker.check()
                self._listed += len(run)
                limits.check_files(self._listed)
                run.sort()
                if self._held + len(run) <= _HELD_NAMES:
                    self._held += len(run)
                    runs.append(self._from_memory(run))
                else:
                    runs.append(self._from_disk(*self._write(run)))
        return runs[0] if len(runs) == 1 else iter(heapq.merge(*runs))

    def _from_memory(self, run: list[bytes]) -> Iterator[bytes]:
        yield from run
        self._held -= len(run)

    def _write(self, run: list[bytes]) -> tuple[int, int, int]:
        self._spill = self._spill or tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        start = self._spill.tell()
        self._spill.write(b"\0".join(run) + b"\0")
        self._spill.flush()
        return self._spill.fileno(), start, self._spill.tell()

    def _from_disk(self, spill: int, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            *names, _ = os.pread(spill, min(_READ_BYTES, end - start), start).split(b"\0")
            if not names:
                raise limits.WorkspaceChanged
            start += sum(map(len, names)) + len(names)
            yield from names
