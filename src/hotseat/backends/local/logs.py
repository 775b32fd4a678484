"""What instances print. Files, never pipes, because instances outlive their controller."""

import asyncio
import contextlib
import os
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from hotseat.model.instances import Instance
from hotseat.model.keys import Key, SeatKey
from hotseat.model.reports import LogLine

MAX_LOG_BYTES = 4 * 1024 * 1024
MAX_ENDED_LOGS = 1000
MAX_ENDED_BYTES = 256 * 1024 * 1024

_TAIL_BYTES = 4096
_READ_BYTES = 256 * 1024
_FOLLOW_SECONDS = 0.1


class Logs:
    """A warm instance writes to `warm/`; its claim moves the open file to its function's folder.

    A file that passes `MAX_LOG_BYTES` is moved on to `.old`, which the next such file replaces.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._warm = root / "warm"
        self._warm.mkdir(exist_ok=True)
        self._ended: OrderedDict[Path, int] = OrderedDict()
        self._ended_bytes = 0

    def path(self, instance: Instance) -> Path:
        if instance.seat is None:
            return self.unclaimed_path(instance.key)
        name = f"{instance.seat.digest()}.{instance.name}.log"
        return self._folder(instance.seat.function) / name

    def unclaimed_path(self, key: Key) -> Path:
        return self._warm / f"{key.name}.{key.namespace}.log"

    def claimed(self, instance: Instance) -> None:
        path = self.path(instance)
        with contextlib.suppress(FileNotFoundError):
            path.parent.mkdir(exist_ok=True)
            self.unclaimed_path(instance.key).rename(path)

    def ended(self, instance: Instance) -> None:
        self._forget(self.unclaimed_path(instance.key))
        if instance.seat is not None:
            self._keep(self.path(instance))

    def recover(self, living: Iterable[Instance]) -> None:
        in_use = {self.path(instance) for instance in living}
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
                while lines := await asyncio.to_thread(readers[path].read, follow):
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

    def behind(self) -> bool:
        rotated = _modified(_old(self._path)) != self._rotated_at
        return rotated or bool(self._pending) or _size(self._path) != self._offset

    def read(self, follow: bool) -> list[LogLine]:
        if (rotated_at := _modified(_old(self._path))) != self._rotated_at:
            self._pending += _read(_old(self._path), self._offset, MAX_LOG_BYTES * 2)
            self._rotated_at, self._offset = rotated_at, 0
        data = _read(self._path, self._offset, _READ_BYTES)
        self._offset += len(data)
        *lines, self._pending = (self._pending + data).split(b"\n")
        # Half a line waits for its other half, though not for ever.
        settled = not follow or time.time() - _modified(self._path) > 1
        if self._pending and not lines and (settled or len(self._pending) >= _READ_BYTES):
            lines, self._pending = [self._pending], b""
        return [
            LogLine(instance=self._instance, text=line.decode(errors="replace")) for line in lines
        ]


def rotate(path: Path) -> None:
    """Copy and truncate, as the writer keeps its descriptor. A line written between is lost."""
    size = _size(path)
    if size > MAX_LOG_BYTES:
        with contextlib.suppress(FileNotFoundError):
            data = _read(path, max(0, size - MAX_LOG_BYTES * 2), MAX_LOG_BYTES * 3)
            os.truncate(path, 0)
            draft = path.with_suffix(".draft")
            draft.write_bytes(data)
            draft.replace(_old(path))


def tail(path: Path) -> str:
    """The last whole lines of a log."""
    start = max(0, _size(path) - _TAIL_BYTES)
    text = _read(path, start, _TAIL_BYTES).decode(errors="replace").rstrip()
    return text.partition("\n")[2] or text if start else text


def _old(path: Path) -> Path:
    return path.with_suffix(".old")


def _read(path: Path, offset: int, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(limit)
    except FileNotFoundError:
        return b""


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0
