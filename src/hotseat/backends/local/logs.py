"""What instances print. Files, never pipes, because instances outlive their controller."""

import asyncio
import contextlib
import itertools
import os
import re
import threading
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from pathlib import Path

from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import LogLine

MAX_LOG_BYTES = 4 * 1024 * 1024
MAX_ENDED_LOGS = 1000
MAX_ENDED_BYTES = 256 * 1024 * 1024

_TAIL_BYTES = 4096
_READ_BYTES = 256 * 1024
_READS_IN_A_ROW = 256  # enough for all that a log keeps, yet a flood starves no other
_FOLLOW_SECONDS = 0.1
_SWEEP_SECONDS = 2
_FLOOD_SECONDS = 0.2
# Opens an `.old` file that lacks its beginning.
_GAP = b"[hotseat: %d bytes of output were dropped]\n"
_GAP_PATTERN = re.compile(rb"\[hotseat: (\d{1,20}) bytes of output were dropped\]\n")

# A rotation changes two files, and a reader must see both changed or neither.
_rotating = threading.Lock()


class Logs:
    """A warm instance writes to `warm/`; its claim moves the open file to its function's folder.

    A file that passes `MAX_LOG_BYTES` is moved on to `.old`, which the next such file replaces.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._warm = root / "warm"
        self._warm.mkdir(exist_ok=True)
        self._claimed: dict[Key, str] = {}  # Working out a path costs more than a look at it.
        self._ended: OrderedDict[Path, int] = OrderedDict()
        self._ended_bytes = 0

    def path(self, instance: Instance) -> Path:
        if instance.seat is None:
            return self.unclaimed_path(instance.key)
        name = f"{instance.seat.digest()}.{instance.name}.log"
        return self._folder(instance.seat.function) / name

    def unclaimed_path(self, key: Key) -> Path:
        return self._warm / f"{key.name}.{key.namespace}.log"

    def in_use(self) -> Iterator[str | Path]:
        """Those of the instances, and of the processes that they are forked from. Another thread
        may go through it."""
        return itertools.chain(list(self._claimed.values()), self._warm.glob("*.log"))

    def claimed(self, instance: Instance) -> None:
        path = self.path(instance)
        self._claimed[instance.key] = str(path)
        with contextlib.suppress(FileNotFoundError):
            path.parent.mkdir(exist_ok=True)
            self.unclaimed_path(instance.key).rename(path)

    def ended(self, instance: Instance) -> None:
        self._claimed.pop(instance.key, None)
        self._forget(self.unclaimed_path(instance.key))
        if instance.seat is not None:
            self._keep(self.path(instance))

    def recover(self, living: Collection[Instance]) -> None:
        # First, as a full disk may cut the rest short.
        self._claimed |= {i.key: str(self.path(i)) for i in living if i.seat}
        in_use = set()
        for instance in living:
            in_use.add(self.path(instance))
            if instance.seat is not None:
                self.claimed(instance)  # The last controller may have died just before this.
        for path in sorted(set(self._root.glob("*/*.log")) - in_use, key=_modified):
            if path.parent == self._warm:
                self._forget(path)
            else:
                self._keep(path)

    def _keep(self, path: Path) -> None:
        rotate(path)
        size = _size(path) + _size(_old(path))
        if not size:
            self._forget(path)
            return
        self._ended_bytes += size - self._ended.get(path, 0)
        self._ended[path] = size
        while len(self._ended) > MAX_ENDED_LOGS or self._ended_bytes > MAX_ENDED_BYTES:
            oldest, size = self._ended.popitem(last=False)
            self._ended_bytes -= size
            self._forget(oldest)

    def _forget(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        _old(path).unlink(missing_ok=True)
        if path.parent != self._warm:
            with contextlib.suppress(OSError):
                path.parent.rmdir()

    def _folder(self, function: Key) -> Path:
        return self._root / f"{function.name}.{function.namespace}"

    async def read(
        self, function: Key, tenant: str | None, *, follow: bool
    ) -> AsyncIterator[list[LogLine]]:
        seat = "*" if tenant is None else SeatKey(function, tenant).digest()
        readers: dict[Path, _Reader] = {}
        while True:
            paths = await asyncio.to_thread(self._unread, function, seat, readers)
            for path in paths:
                for _ in range(_READS_IN_A_ROW):
                    if not (lines := await asyncio.to_thread(readers[path].read, follow)):
                        break
                    yield lines
            if not follow:
                return
            yield []
            await asyncio.sleep(_FOLLOW_SECONDS)

    def _unread(self, function: Key, seat: str, readers: dict[Path, "_Reader"]) -> list[Path]:
        paths = set(self._folder(function).glob(f"{seat}.*.log"))
        for path in readers.keys() - paths:
            del readers[path]
        for path in paths - readers.keys():
            readers[path] = _Reader(path)
        return sorted((path for path in paths if readers[path].behind()), key=_modified)


class _Reader:
    """A place in one instance's log, which it keeps across a rotation."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._instance = path.name.split(".")[1]
        self._rotated_at = 0.0
        self._offset = 0
        self._pending: bytes = b""
        self._has_all = False

    def behind(self) -> bool:
        rotated = _modified(_old(self._path)) != self._rotated_at
        return rotated or bool(self._pending) or _size(self._path) != self._offset

    def read(self, follow: bool) -> list[LogLine]:
        """Without `follow`, only of what is there at the first call, however fast more comes."""
        if not follow and not self._has_all:
            self._take_all()
        elif follow and len(self._pending) < _READ_BYTES:
            self._take_more()
        end = self._pending.rfind(b"\n", 0, _READ_BYTES) + 1
        # Half a line waits for its other half, though not for ever.
        settled = not follow or time.time() - _modified(self._path) > 1
        if not end and (settled or len(self._pending) >= _READ_BYTES):
            end = _READ_BYTES
        taken, self._pending = self._pending[:end], self._pending[end:]
        lines = taken.removesuffix(b"\n").split(b"\n") if taken else []
        return [
            LogLine(instance=self._instance, text=line.decode(errors="replace")) for line in lines
        ]

    def _take_all(self) -> None:
        with _rotating:
            self._finish_old()
            self._pending += _newest(self._path)
        self._has_all = True

    def _take_more(self) -> None:
        with _rotating:
            if (rotated_at := _modified(_old(self._path))) != self._rotated_at:
                self._finish_old()
                self._rotated_at, self._offset = rotated_at, 0
            elif _size(self._path) < self._offset:
                self._offset = 0  # A shell's `> /dev/stderr` truncates it.
            data = _read(self._path, self._offset, _READ_BYTES)
        self._offset += len(data)
        self._pending += data

    def _finish_old(self) -> None:
        old = _read(_old(self._path), 0, MAX_LOG_BYTES * 4)
        gap = _GAP_PATTERN.match(old)
        dropped, start = (int(gap[1]), gap.end()) if gap else (0, 0)
        if self._offset < dropped:
            self._pending = old
        else:
            self._pending += old[start + self._offset - dropped :]


class Rotator:
    """Looks at every log now and then, and at one that has just overflowed much sooner."""

    def __init__(self) -> None:
        self._flooded: list[Path] = []
        self._due = 0.0

    def sweep(self, paths: Iterable[str | Path]) -> float:
        """Returns the seconds until it is to be called again."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SWEEP_SECONDS
            self._flooded = [Path(path) for path in paths if _size(path) > MAX_LOG_BYTES]
        for path in self._flooded:
            rotate(path)
        return _FLOOD_SECONDS if self._flooded else _SWEEP_SECONDS


def rotate(path: Path) -> None:
    """Copy and truncate, as the writer keeps its descriptor. A line written between is lost, and
    on a full disk so is the copy."""
    if _size(path) <= MAX_LOG_BYTES:
        return
    draft = path.with_suffix(".draft")
    with _rotating, contextlib.suppress(OSError):
        if _size(path) <= MAX_LOG_BYTES:
            return
        data = _newest(path)
        os.truncate(path, 0)
        try:
            draft.write_bytes(data)
            draft.replace(_old(path))
        finally:
            draft.unlink(missing_ok=True)


def _newest(path: Path) -> bytes:
    start = max(0, _size(path) - MAX_LOG_BYTES * 2)
    data = _read(path, start, MAX_LOG_BYTES * 3)
    if not start:
        return data
    cut = data.find(b"\n", 0, _READ_BYTES) + 1
    return _GAP % (start + cut) + data[cut:]


def tail(path: Path) -> str:
    """The last whole lines of a log, which may just have been rotated."""
    data = b"".join(
        _read(part, max(0, _size(part) - _TAIL_BYTES - 1), _TAIL_BYTES + 1)
        for part in (_old(path), path)
    )
    text = data[-_TAIL_BYTES:].decode(errors="replace").rstrip()
    return text.partition("\n")[2] or text if len(data) > _TAIL_BYTES else text


def _old(path: Path) -> Path:
    return path.with_suffix(".old")


def _read(path: Path, offset: int, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(limit)
    except FileNotFoundError:
        return b""


def _size(path: str | Path) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0
