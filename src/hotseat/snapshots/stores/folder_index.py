"""An index as one file for each name."""

import os
from pathlib import Path

from hotseat.snapshots.stores.durable import make_folders, write_file
from hotseat.snapshots.stores.folder_root import FolderRoot

# Files are grouped by the start of their names, so that a page reads only its own groups.
_GROUP_CHARACTERS = 2


class FolderIndex:
    def __init__(self, root: FolderRoot, name: str) -> None:
        self._root = root
        self._path = root.path / name

    async def names(self, after: str = "", limit: int | None = None) -> list[str]:
        def work() -> list[str]:
            names: list[str] = []
            for group in _listed(self._path):
                if group >= after[:_GROUP_CHARACTERS] and (limit is None or len(names) < limit):
                    names += (name for name in _listed(self._path / group) if name > after)
            return names[:limit]

        return await self._root.read(work)

    async def read(self, name: str) -> str | None:
        def work() -> str | None:
            try:
                return self._file(name).read_bytes().decode(errors="replace")
            except FileNotFoundError:
                return None

        return await self._root.read(work)

    async def add(self, name: str, note: str = "") -> None:
        def work() -> None:
            if not (file := self._file(name)).exists():
                make_folders(self._root.path, file.parent)
                write_file(file, note.encode())

        await self._root.write(work)

    async def remove(self, name: str) -> None:
        await self._root.write(lambda: self._file(name).unlink(missing_ok=True))

    def _file(self, name: str) -> Path:
        return self._path / name[:_GROUP_CHARACTERS] / name


def _listed(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except FileNotFoundError:
        return []
