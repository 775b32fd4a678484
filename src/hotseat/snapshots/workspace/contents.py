"""A file's data without its holes, cut by content so that an insertion moves no later cut."""

import errno
import os
from collections.abc import Iterator

from pyfastcdc import FastCDC

from hotseat.snapshots.workspace.format import MAX_CHUNK_BYTES
from hotseat.snapshots.workspace.limits import WorkspaceChanged

_MIN_CHUNK_BYTES = 64 * 1024
_READ_BYTES = 4 * MAX_CHUNK_BYTES


def is_one_chunk(status: os.stat_result) -> bool:
    return status.st_size <= _MIN_CHUNK_BYTES and status.st_blocks * 512 >= status.st_size


def data_ranges(file: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end:
        try:
            start = os.lseek(file, start, os.SEEK_DATA)
            hole = os.lseek(file, start, os.SEEK_HOLE)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
            hole = end
        if start < end:
            yield start, min(hole, end)
        start = hole


def read(file: int, offset: int, length: int) -> bytes:
    data = os.pread(file, length, offset)
    while len(data) < length:
        if not (more := os.pread(file, length - len(data), offset + len(data))):
            raise WorkspaceChanged
        data += more
    return data


def chunks(file: int, start: int, end: int) -> Iterator[tuple[int, memoryview]]:
    """Each with its offset. The file is never mapped: its writer could then cause SIGBUS."""
    cutter = FastCDC(2 * _MIN_CHUNK_BYTES, min_size=_MIN_CHUNK_BYTES, max_size=MAX_CHUNK_BYTES)
    while start < end:
        data = read(file, start, min(_READ_BYTES, end - start))
        found = list(cutter.cut_buf(data))
        if start + len(data) < end:
            # Only the end of the buffer cut this one.
            found.pop()
        for chunk in found:
            yield start, chunk.data
            start += chunk.length
