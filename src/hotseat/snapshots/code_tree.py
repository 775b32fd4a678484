"""The folder that an archive of code is unpacked into, which no entry can leave.

Links are created after everything else, so nothing is ever written through one.
"""

import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from hotseat.model.errors import InvalidInput
from hotseat.model.text import quoted, visible
from hotseat.snapshots import code_pack
from hotseat.snapshots.code_pack import Kind
from hotseat.snapshots.tar_walk import names_of

PIECE_BYTES = 1024 * 1024
MAX_LINK_BYTES = 4096
# Of all entries and links' targets together, which are held in memory.
MAX_PATH_BYTES = 64 * 1024 * 1024

_MAX_LINK_STEPS = 4 * code_pack.MAX_CODE_LEVELS
_FINDER_LITTER = re.compile(rb"__MACOSX|\.DS_Store|\._.*")


class Tree:
    """The target folder. Every write goes through here, and is counted."""

    def __init__(self, root: Path, strip_root: bool) -> None:
        self._root = os.fsencode(root)
        self._strip_root = strip_root
        # By path, in bytes: as text, one wide character would make each of the others as wide.
        self._kinds: dict[bytes, Kind] = {b"": Kind.FOLDER}
        self._links: dict[bytes, bytes] = {}
        self._entries = 0
        self._bytes = 0
        self._path_bytes = 0

    def folder(self, name: str) -> None:
        self._place(name, Kind.FOLDER)

    def file(
        self, name: str, pieces: Iterable[tuple[int, bytes]], mode: int, size: int = 0
    ) -> None:
        """`size` is the least that it will have: it may end in a hole."""
        self.expect(size)
        path = self._place(name, Kind.FILE)
        if path is None:
            return
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(self._at(path), flags, 0o755 if mode & 0o111 else 0o644), "wb") as out:
            end = 0
            for offset, piece in pieces:
                self.expect(offset + len(piece))
                if offset != end:
                    out.seek(offset)
                end = offset + out.write(piece)
            if end < size:
                out.truncate(size)
        self._bytes += max(end, size)

    def single_file(self, name: str, source: IO[bytes]) -> None:
        self._strip_root = False
        # A download has no mode, so a program is known by how it begins.
        is_program = source.read(4).startswith((b"#!", b"\x7fELF"))
        self.expect(source.seek(0, os.SEEK_END))
        source.seek(0)
        self.file(name, pieces_of(source), 0o755 if is_program else 0o644)

    def link(self, name: str, target: str) -> None:
        if not target or "\0" in target or len(target) >= MAX_LINK_BYTES:
            raise refusal(f"has the link {quoted(name)}, whose target is not a path")
        path = self._place(name, Kind.LINK)
        if path is not None:
            self._links[path] = self._held(os.fsencode(target))

    def copy(self, name: str, original: str) -> None:
        """A hard link becomes a file of its own."""
        path = _normal(original)
        if path in self._links:
            self.link(name, os.fsdecode(self._links[path]))
        elif self._kinds.get(path) == Kind.FILE:
            with open(self._at(path), "rb") as source:
                status = os.fstat(source.fileno())
                self.file(name, pieces_of(source), status.st_mode, status.st_size)
        else:
            raise refusal(f"has the hard link {quoted(name)} to no earlier file of its own")

    def expect(self, size_bytes: int) -> None:
        if self._bytes + size_bytes > code_pack.MAX_CODE_BYTES:
            raise too_large()

    def finish(self) -> None:
        if self._strip_root:
            self._lift_sole_folder()
        made: list[bytes] = []
        try:
            for path, target in self._links.items():
                os.symlink(target, self._at(path))
                made.append(path)
            for path in self._links:
                self._check_link(path)
        except BaseException:
            for path in made:
                os.unlink(self._at(path))
            raise

    def _at(self, *steps: bytes) -> bytes:
        return os.path.join(self._root, *steps)

    def _count(self) -> None:
        self._entries += 1
        check_entries(self._entries)

    def _held(self, path: bytes) -> bytes:
        self._path_bytes += len(path)
        check_path_bytes(self._path_bytes)
        return path

    def _place(self, name: str, kind: Kind) -> bytes | None:
        """Make way for an entry and say where it goes, or None if it is left out."""
        self._count()
        path = self._held(_normal(name))
        if self._strip_root and _FINDER_LITTER.fullmatch(path.partition(b"/")[0]):
            return None
        self._make_parents(name, path)
        earlier = self._kinds.get(path)
        if earlier and (earlier == Kind.FOLDER) != (kind == Kind.FOLDER):
            raise refusal(f"has {quoted(name)} both as a {earlier} and as a {kind}")
        # A later entry replaces an earlier one, which is how tar appends an update.
        if earlier == Kind.FILE:
            os.unlink(self._at(path))
        elif earlier == Kind.LINK:
            del self._links[path]
        elif not earlier and kind == Kind.FOLDER:
            os.mkdir(self._at(path), 0o755)
        self._kinds[path] = kind
        return path

    def _make_parents(self, name: str, path: bytes) -> None:
        if self._kinds.get(os.path.dirname(path)) == Kind.FOLDER:
            return
        for parent in itertools.accumulate(path.split(b"/")[:-1], lambda a, b: a + b"/" + b):
            kind = self._kinds.get(parent)
            if kind is None:
                self._count()
                os.mkdir(self._at(parent), 0o755)
                self._kinds[self._held(parent)] = Kind.FOLDER
            elif kind != Kind.FOLDER:
                through = quoted(os.fsdecode(parent))
                raise refusal(f"would write {quoted(name)} through the {kind} {through}")

    def _lift_sole_folder(self) -> None:
        top = [path for path in self._kinds if path and b"/" not in path]
        if len(top) != 1 or self._kinds[top[0]] != Kind.FOLDER:
            return
        if top[0] + b"/__init__.py" in self._kinds:
            return
        # The folder moves aside first, because it may hold an entry of its own name.
        aside = tempfile.mkdtemp(dir=self._root)
        os.rename(self._at(top[0]), aside)
        for child in os.listdir(aside):
            os.rename(os.path.join(aside, child), self._at(child))
        os.rmdir(aside)
        self._links = {path.partition(b"/")[2]: target for path, target in self._links.items()}

    def _check_link(self, link: bytes) -> None:
        """Follow a link step by step. It may not leave even to come back: the folder will move."""
        name = quoted(os.fsdecode(link))
        here = link.split(b"/")
        ahead = [here.pop()]
        for _ in range(_MAX_LINK_STEPS):
            if not ahead:
                return
            step = ahead.pop()
            if step == b"/" or (step == b".." and not here):
                raise refusal(f"has the link {name}, which leads outside the code")
            if step == b"..":
                here.pop()
            elif os.path.islink(path := self._at(*here, step)):
                target = os.readlink(path)
                steps = [part for part in target.split(b"/") if part not in (b"", b".")]
                ahead += [b"/"] if target.startswith(b"/") else reversed(steps)
            else:
                here.append(step)
        raise refusal(f"has the link {name}, which leads into a loop")


def pieces_of(source: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    offset = 0
    while piece := source.read(PIECE_BYTES):
        yield offset, piece
        offset += len(piece)


def _normal(name: str) -> bytes:
    names = names_of(name)
    if names is None:
        raise refusal(f"has the entry {quoted(name)}, which is outside the code")
    if len(names) > code_pack.MAX_CODE_LEVELS:
        raise _over_limit(f"{code_pack.MAX_CODE_LEVELS} levels")
    return os.fsencode("/".join(names))


def check_entries(entries: int) -> None:
    if entries > code_pack.MAX_CODE_ENTRIES:
        raise _over_limit(f"{code_pack.MAX_CODE_ENTRIES:,} entries")


def check_path_bytes(size_bytes: int) -> None:
    if size_bytes > MAX_PATH_BYTES:
        raise _over_limit(f"{MAX_PATH_BYTES >> 20} MiB of paths")


def too_large() -> InvalidInput:
    return _over_limit(f"{code_pack.MAX_CODE_BYTES >> 20} MiB unpacked")


def special_file(name: str) -> InvalidInput:
    return refusal(f"has {quoted(name)}, which is a device or another special file")


def refusal(problem: str, cure: str = "make it again without that") -> InvalidInput:
    return InvalidInput(visible(f"the code archive {problem}; {cure}"))


def _over_limit(limit: str) -> InvalidInput:
    return refusal(f"passes the limit of {limit}", "leave out what the function does not need")
