"""A position in a tree that others may rearrange, held by descriptor and never by path."""

import os
from typing import Self

from hotseat.snapshots.workspace.limits import WorkspaceChanged

OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_OPEN_LEVELS = 16


class Descent:
    """Owns `folder`, the current one, and holds a bounded number of descriptors at any depth."""

    def __init__(self, root: int) -> None:
        self.folder = root
        self.depth = 0
        # A folder far above is closed, and known again by its device and inode.
        self._above: list[int | tuple[int, int]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for folder in (*self._above, self.folder):
            if isinstance(folder, int):
                os.close(folder)

    def enter(self, name: bytes) -> None:
        child = os.open(name, OPEN_FOLDER, dir_fd=self.folder)
        self._above.append(self.folder)
        self.folder = child
        self.depth += 1
        if self.depth > _OPEN_LEVELS and isinstance(far := self._above[-_OPEN_LEVELS], int):
            self._above[-_OPEN_LEVELS] = _identity(far)
            os.close(far)

    def leave(self) -> int:
        """Go up. The caller closes the descriptor of the folder that was left."""
        parent = self._above[-1]
        if not isinstance(parent, int):
            expected, parent = parent, os.open("..", OPEN_FOLDER, dir_fd=self.folder)
            if _identity(parent) != expected:
                os.close(parent)
                raise WorkspaceChanged
        self._above.pop()
        self.depth -= 1
        left, self.folder = self.folder, parent
        return left


def _identity(folder: int) -> tuple[int, int]:
    status = os.fstat(folder)
    return status.st_dev, status.st_ino
