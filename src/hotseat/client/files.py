"""A sandbox's files. A relative path is in its workspace."""

import os
import posixpath
import stat
import tempfile
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import IO, Any

from hotseat.backends.local.state_folder import StateFolder
from hotseat.client.door import Door, flag
from hotseat.client.errors import NotFound
from hotseat.client.results import Entry
from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.text import quoted

_PIECE_BYTES = 1024 * 1024
_MAX_READ_BYTES = 256 * 1024 * 1024
# A sparse file of any size costs a tenant nothing.
_MAX_DOWNLOAD_BYTES = 10 * 1024**3
_MAX_ENTRIES = 1_000_000

Entries = list[Entry]
Names = list[str]
LocalPath = str | os.PathLike[str]


class Files:
    def __init__(self, door: Door) -> None:
        self._door = door

    def write(
        self, path: str, data: str | bytes | IO[bytes] | Iterable[bytes], *, mode: int | None = None
    ) -> Entry:
        """Whole or not at all. Its folders are made."""
        body = data.encode() if isinstance(data, str) else data
        body = bytes(body) if isinstance(body, bytearray | memoryview) else body
        octal = None if mode is None else f"{mode:o}"
        return _entry(self._door.ask("PUT", "/files", body, path=path, mode=octal))

    def stream(self, path: str) -> Generator[bytes, None, None]:
        with self._door.open("GET", "/files", path=path) as response:
            while piece := response.read1(_PIECE_BYTES):
                yield piece

    def read_bytes(self, path: str) -> bytes:
        data = bytearray()
        for piece in self.stream(path):
            data += piece
            if len(data) > _MAX_READ_BYTES:
                raise InvalidInput(f"{quoted(path)} is over 256 MiB; use stream or download")
        return bytes(data)

    def read(self, path: str, encoding: str = "utf-8") -> str:
        return self.read_bytes(path).decode(encoding)

    def stat(self, path: str) -> Entry:
        """Follows a link."""
        return _entry(self._door.ask("GET", "/files/stat", path=path))

    def exists(self, path: str) -> bool:
        try:
            self.stat(path)
        except NotFound as error:
            if error.code != NotFound.code or self._door.start is None:  # Not the sandbox's word.
                raise
            return False
        return True

    def walk(self, path: str = ".", *, recursive: bool = True) -> Generator[Entry, None, None]:
        """As they are found, a folder before what it holds. Links are not followed."""
        for event in self._door.events("GET", "/folders", path=path, recursive=flag(recursive)):
            yield _entry(event)

    def list(self, path: str = ".", *, recursive: bool = False) -> Entries:
        """Sorted by path."""
        entries = []
        for entry in self.walk(path, recursive=recursive):
            entries.append(entry)
            if len(entries) > _MAX_ENTRIES:
                raise InvalidInput(f"{quoted(path)} has over a million entries; use walk")
        return sorted(entries, key=lambda entry: entry.path)

    def mkdir(self, path: str) -> None:
        self._door.ask("PUT", "/folders", path=path)

    def remove(self, path: str, *, recursive: bool = False) -> None:
        self._door.ask("DELETE", "/files", path=path, recursive=flag(recursive))

    def upload(self, source: LocalPath, path: str) -> Names:
        """Copy a file or a folder to `path`. Gives the links and special files that it left out."""
        if not os.path.isdir(source):
            with open(source, "rb") as file:
                self.write(path, file, mode=stat.S_IMODE(os.fstat(file.fileno()).st_mode))
            return []
        # It holds the admin token, and every other tenant's files.
        if StateFolder(Path(source)).is_one():
            return [str(source)]
        self.mkdir(path)
        skipped = []
        for each in sorted(Path(source).iterdir()):
            if each.is_symlink() or not (each.is_file() or each.is_dir()):
                skipped.append(str(each))
            else:
                skipped += self.upload(each, posixpath.join(path, each.name))
        return skipped

    def download(
        self, path: str, target: LocalPath, *, max_bytes: int = _MAX_DOWNLOAD_BYTES
    ) -> Names:
        """The reverse of `upload`. It writes nothing outside `target`, and at most `max_bytes`."""
        if (top := self.stat(path)).kind != "folder":
            self._save(path, Path(target), top.mode, max_bytes)
            return []
        root = Path(target).resolve()
        root.mkdir(parents=True, exist_ok=True)
        skipped = []
        for entry in self.list(path, recursive=True):
            source, local = posixpath.join(path, entry.path), root / entry.path
            if entry.kind not in ("file", "folder"):
                skipped.append(source)
            elif root not in local.resolve().parents:
                raise HotseatError(f"{quoted(source)} would land outside {quoted(str(root))}")
            elif entry.kind == "folder":
                local.mkdir(exist_ok=True)
            else:
                max_bytes -= self._save(source, local, entry.mode, max_bytes)
        return skipped

    def _save(self, path: str, target: Path, mode: int, max_bytes: int) -> int:
        if target.exists() and not target.is_file():
            raise InvalidInput(f"{quoted(str(target))} exists, and is not a regular file")
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(".partial", ".hotseat-", target.parent)
        try:
            with open(descriptor, "wb") as file:
                for piece in self.stream(path):
                    if file.tell() + len(piece) > max_bytes:
                        raise InvalidInput(
                            f"{quoted(path)} takes the download past its limit; "
                            "take less, or raise the SDK's max_bytes"
                        )
                    file.write(piece)
                size = file.tell()
                os.fchmod(descriptor, mode & 0o755)
            os.replace(draft, target)
        except BaseException:
            os.unlink(draft)
            raise
        return size


def _entry(event: dict[str, Any]) -> Entry:
    return Entry(*(event[name] for name in ("path", "kind", "size", "mode", "modified")))
