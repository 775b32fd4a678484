"""A small disk, in a mount namespace that the run has made."""

import contextlib
import errno
import itertools
import shutil
import threading

MOUNT = ["mount", "-t", "tmpfs", "-o", "size=96m,nr_inodes=20k,mode=700", "tmpfs"]


@contextlib.contextmanager
def full(disk, random):
    """Another writer takes all its room, and within a moment whatever is freed. Half the time it
    takes the inodes too, since a tmpfs needs no room for a folder."""
    assert disk.is_mount(), f"{disk} is not a disk of its own"
    (folder := disk / "filler").mkdir()
    done, names = threading.Event(), itertools.count() if random.random() < 0.5 else ()

    def take(file):
        with _until_full():
            while True:
                file.write(bytes(256 * 1024))
        with _until_full():
            for name in names:
                (folder / str(name)).touch()

    def keep_taking(file):
        while not done.wait(0.1):
            take(file)

    with (folder / "bytes").open("wb", buffering=0) as file:
        take(file)
        (taking := threading.Thread(target=keep_taking, args=[file])).start()
        try:
            yield
        finally:
            done.set()
            taking.join()
            shutil.rmtree(folder)


@contextlib.contextmanager
def _until_full():
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
