"""A tmpfs that can be filled, in a mount namespace that the run has made."""

import contextlib
import errno
import itertools
import os
import shutil
import threading

_ROOMY = "size=1g,nr_inodes=200k"
_LAST_BYTES, _LAST_INODES = 4 * 1024 * 1024, 300


class Disk:
    """`run(*command)` runs in that namespace, whose files this process sees under `root`."""

    def __init__(self, run, path, root="/"):
        self._run, self._inside = run, path
        self.path = root / path.relative_to("/")
        self.path.mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", f"{_ROOMY},mode=700", "tmpfs", path)

    @contextlib.contextmanager
    def full(self, random):
        """It is shrunk, and another writer takes the rest, and within a moment whatever is freed.
        Half the time it takes the inodes too, since a tmpfs needs no room for a folder."""
        (folder := self.path / "filler").mkdir()
        done, names = threading.Event(), itertools.count() if random.random() < 0.5 else ()

        def take():
            with _until_full():
                while True:
                    file.write(bytes(256 * 1024))
            with _until_full():
                for name in names:
                    (folder / str(name)).touch()

        def keep_taking():
            while not done.wait(0.1):
                take()

        with (folder / "bytes").open("wb", buffering=0) as file:
            self._shrink(inodes=bool(names))
            take()
            (taking := threading.Thread(target=keep_taking)).start()
            try:
                yield
            finally:
                done.set()
                taking.join()
                self._remount(_ROOMY)
        shutil.rmtree(folder)

    def _shrink(self, inodes):
        now = os.statvfs(self.path)
        limits = [f"size={(now.f_blocks - now.f_bfree) * now.f_frsize + _LAST_BYTES}"]
        limits += [f"nr_inodes={now.f_files - now.f_ffree + _LAST_INODES}"] if inodes else []
        self._remount(",".join(limits))

    def _remount(self, limits):
        self._run("mount", "--options-mode=ignore", "-o", f"remount,{limits}", self._inside)


@contextlib.contextmanager
def _until_full():
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
