"""Finds out, while the tenant runs, whether a workspace has changed or is too large."""

import os
from typing import NamedTuple

from hotseat.snapshots.workspace import contents, limits
from hotseat.snapshots.workspace.format import FILE, MAX_CHUNK_BYTES, Entry, key_of
from hotseat.snapshots.workspace.index import Cursor, Index
from hotseat.snapshots.workspace.stamps import Stamper, stamp_of
from hotseat.snapshots.workspace.walk import Walk
from hotseat.snapshots.workspace.worker import Worker


class Survey(NamedTuple):
    """`matched` counts the entries that are exactly as in the index."""

    files: int
    matched: int
    workspace_bytes: int


def survey(
    worker: Worker, walk: Walk, index: Index | None, max_bytes: int, *, thorough: bool
) -> Survey:
    """A file that looks unchanged but has no valid stamp is compared, and stamped in `index`.

    That ends at the first change, unless `thorough`: it then spares the capture those reads.
    """
    cursor, stamper = Cursor(index), Stamper(walk.folder)
    files = matched = data_bytes = 0
    for entry, status in walk:
        old = cursor.unchanged(entry) if index else None
        if entry.kind == FILE:
            data_bytes += _data_bytes(walk, entry, status)
            limits.check_bytes(data_bytes, max_bytes)
            if index and old and index.stamps[old.number] != stamp_of(status):
                worthwhile = matched == files or (thorough and stamper.is_possible)
                if not (worthwhile and _compare(worker, walk, stamper, index, old, status)):
                    old = None
        files += 1
        matched += old is not None
    return Survey(files, matched, data_bytes)


def _data_bytes(walk: Walk, entry: Entry, status: os.stat_result) -> int:
    if contents.is_one_chunk(status):
        return entry.size
    file = walk.open(entry.name, status)
    try:
        return sum(end - start for start, end in contents.data_ranges(file, 0, entry.size))
    finally:
        os.close(file)


def _compare(
    worker: Worker, walk: Walk, stamper: Stamper, index: Index, old: Entry, status: os.stat_result
) -> bool:
    file = walk.open(old.name, status)
    try:
        stamp, end = stamper.stamp(file, status, may_flush=True), 0
        for offset, length, _, key in index.pieces(old):
            worker.check()
            if not _is_blank(worker, file, end, offset):
                return False
            if key_of(contents.read(file, offset, length)) != key:
                return False
            end = offset + length
        if not _is_blank(worker, file, end, old.size):
            return False
    finally:
        os.close(file)
    index.stamps[old.number] = stamp
    return True


def _is_blank(worker: Worker, file: int, start: int, end: int) -> bool:
    # File systems differ in how much of a hole they keep.
    for first, last in contents.data_ranges(file, start, end):
        for offset in range(first, last, MAX_CHUNK_BYTES):
            worker.check()
            data = contents.read(file, offset, min(MAX_CHUNK_BYTES, last - offset))
            if data != bytes(len(data)):
                return False
    return True
