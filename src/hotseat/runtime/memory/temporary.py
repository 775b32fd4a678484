"""An instance's temporary files. They go with its memory, whose processes may have them open."""

import os
import tarfile

from hotseat.runtime.memory.criu import CACHE

_FOLDERS = ("/tmp", "/dev/shm")
_ARCHIVE = "temporary.tar"


def pack(images: str) -> None:
    def own(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = f"/{entry.name}"
        return None if path == CACHE or os.path.ismount(path) else entry

    with tarfile.open(os.path.join(images, _ARCHIVE), "x") as archive:
        for folder in filter(os.path.isdir, _FOLDERS):
            for name in os.listdir(folder):
                archive.add(os.path.join(folder, name), filter=own)


def unpack(images: str) -> None:
    with tarfile.open(os.path.join(images, _ARCHIVE), "r:") as archive:
        # No capability of the supervisor's lets it write where the tenant could not.
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall("/")
