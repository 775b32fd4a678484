"""An instance's temporary files. They go with its memory, whose processes may have them open."""

import os
import tarfile

from hotseat.runtime.memory.criu import CACHE

_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_ARCHIVE = "temporary.tar"


def pack(images: str) -> None:
    def own(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        path = f"/{entry.name}"
        if path == CACHE or os.path.ismount(path):
            return None
        # The entry has its mode already, and nothing runs that could mind.
        needed = os.R_OK | os.X_OK if entry.isdir() else os.R_OK
        if (entry.isdir() or entry.isfile()) and not os.access(path, needed):
            os.chmod(path, 0o700)
        return entry

    with tarfile.open(os.path.join(images, _ARCHIVE), "x") as archive:
        for folder in filter(os.path.isdir, _FOLDERS):
            for name in os.listdir(folder):
                archive.add(os.path.join(folder, name), filter=own)


def unpack(images: str) -> None:
    with tarfile.open(os.path.join(images, _ARCHIVE), "r:") as archive:
        # No capability of the supervisor's lets it write where the tenant could not.
        archive.extraction_filter = lambda entry, _: entry
        archive.extractall("/")
