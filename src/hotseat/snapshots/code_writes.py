"""Finding what a tenant has written into its code, where no snapshot keeps it."""

import collections
import contextlib
import itertools
import os

from hotseat.model.text import visible
from hotseat.wire.control import InstanceFolder

MAX_NAMES = 5
MAX_NAME_CHARACTERS = 200

_MAX_ENTRIES = 5000
_CACHES = ("__pycache__", ".cache")


def code_writes(folder: InstanceFolder) -> tuple[str, ...]:
    """A few files that are newer than the code. In large code, only those near the top."""
    try:
        placed_ns = os.lstat(folder.code_placed).st_mtime_ns
    except OSError:
        return ()
    found: list[str] = []
    pending, left = collections.deque([""]), _MAX_ENTRIES
    while pending and left and len(found) < MAX_NAMES:
        parent = pending.popleft()
        with contextlib.suppress(OSError), os.scandir(os.path.join(folder.code, parent)) as entries:
            for entry in itertools.islice(entries, left):
                left -= 1
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _CACHES:
                        pending.append(os.path.join(parent, entry.name))
                elif entry.stat(follow_symlinks=False).st_mtime_ns > placed_ns:
                    found.append(os.path.join(parent, entry.name))
    names = (os.fsencode(name).decode(errors="replace") for name in sorted(found)[:MAX_NAMES])
    return tuple(visible(name)[:MAX_NAME_CHARACTERS] for name in names)
