"""Creates an audited index's entries. Each is new, and made through its folder's descriptor."""

import array
import os
import stat
import time
import uuid

from hotseat.snapshots.folders import change_mode
from hotseat.snapshots.workspace.descent import OPEN_FOLDER, Descent
from hotseat.snapshots.workspace.format import FILE, FOLDER, HARD_LINK, SYMLINK, Entry
from hotseat.snapshots.workspace.opening import Opened
from hotseat.snapshots.workspace.stamps import NO_STAMP, Stamper, has_aged, stamp_of
from hotseat.snapshots.workspace.worker import Worker

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW


class Unpacking:
    """The root keeps its own mode and times, as it may be another user's."""

    def __init__(self, worker: Worker, snapshot: Opened, root: int) -> None:
        self._worker = worker
        self._snapshot = snapshot
        self._root = root
        self._done_bytes = 0
        self._ctimes_ns = array.array("q")
        # A file with hard links to come has a name here, as its own may be far away or locked.
        self._shared = -1

    def run(self) -> None:
        """Also gives the index its stamps."""
        shared_name = f".hotseat-{uuid.uuid4().hex}"
        if any(self._snapshot.links):
            os.mkdir(shared_name, 0o700, dir_fd=self._root)
            self._shared = os.open(shared_name, OPEN_FOLDER, dir_fd=self._root)
            self._worker.cleanup.callback(os.close, self._shared)
        with Descent(os.dup(self._root)) as descent:
            folders: list[Entry] = []
            for entry in self._snapshot.index.entries():
                self._worker.check()
                while descent.depth > entry.depth:
                    _finish_folder(descent.leave(), folders.pop())
                if entry.kind == FILE:
                    self._file(entry, descent.folder)
                elif entry.kind == FOLDER:
                    os.mkdir(entry.name, 0o700, dir_fd=descent.folder)
                    descent.enter(entry.name)
                    folders.append(entry)
                elif entry.kind == HARD_LINK:
                    self._hard_link(entry, descent.folder)
                else:
                    _special(entry, descent.folder)
            while folders:
                _finish_folder(descent.leave(), folders.pop())
        if self._shared >= 0:
            os.rmdir(shared_name, dir_fd=self._root)
        self._drop_doubtful_stamps()

    def _file(self, entry: Entry, folder: int) -> None:
        snapshot, end = self._snapshot, 0
        file = os.open(entry.name, _CREATE, entry.mode, dir_fd=folder)
        try:
            for offset, length, address, _ in snapshot.index.pieces(entry):
                self._worker.check()
                data, end = snapshot.packs.read(address, length), offset + length
                while (offset := offset + os.pwrite(file, data, offset)) < end:
                    data = data[offset - end :]
                self._done_bytes += length
                self._worker.report(self._done_bytes, snapshot.root.workspace_bytes)
            if end < entry.size:
                os.ftruncate(file, entry.size)
            os.utime(file, ns=(entry.mtime_ns, entry.mtime_ns))
            status = os.fstat(file)
            if stat.S_IMODE(status.st_mode) != entry.mode:
                os.fchmod(file, entry.mode)
                status = os.fstat(file)
        finally:
            os.close(file)
        snapshot.index.stamps.append(stamp_of(status))
        self._ctimes_ns.append(status.st_ctime_ns)
        if snapshot.links[entry.number]:
            _link(folder, entry.name, self._shared, b"%d" % entry.number)

    def _hard_link(self, entry: Entry, folder: int) -> None:
        links, original = self._snapshot.links, b"%d" % entry.size
        links[entry.size] -= 1
        if links[entry.size]:
            _link(self._shared, original, folder, entry.name)
            return
        # A rename needs no link beyond the most that a file may have, but would replace a name
        # that this file system cannot tell from the entry's.
        os.close(os.open(entry.name, _CREATE, 0o600, dir_fd=folder))
        os.rename(original, entry.name, src_dir_fd=self._shared, dst_dir_fd=folder)

    def _drop_doubtful_stamps(self) -> None:
        stamps, now_ns = self._snapshot.index.stamps, time.time_ns()
        is_possible = Stamper(self._root).is_possible
        for number, ctime_ns in enumerate(self._ctimes_ns):
            if not (is_possible and has_aged(ctime_ns, now_ns)):
                stamps[number] = NO_STAMP


def _link(folder: int, name: bytes, new_folder: int, new_name: bytes) -> None:
    os.link(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder, follow_symlinks=False)


def _special(entry: Entry, folder: int) -> None:
    if entry.kind == SYMLINK:
        os.symlink(entry.target, entry.name, dir_fd=folder)
    else:
        os.mkfifo(entry.name, dir_fd=folder)
        change_mode(entry.name, entry.mode, folder)
    times = (entry.mtime_ns, entry.mtime_ns)
    os.utime(entry.name, ns=times, dir_fd=folder, follow_symlinks=False)


def _finish_folder(folder: int, entry: Entry) -> None:
    try:
        os.utime(folder, ns=(entry.mtime_ns, entry.mtime_ns))
        os.fchmod(folder, entry.mode)
    finally:
        os.close(folder)
