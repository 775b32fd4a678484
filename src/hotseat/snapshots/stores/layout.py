"""One repository as an OCI image layout. Every call blocks, and may raise OSError.

Beside what OCI defines there is `pending/`. It holds files that are being written, and an empty
file for each blob that a save in progress counts on. Tags change, and blobs are pinned and removed,
only under the folder's lock.
"""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import msgspec

from hotseat.model.references import DIGEST_PATTERN
from hotseat.snapshots.oci import MANIFEST_TYPE, MAX_MANIFEST_BYTES, digest_of, parse_manifest
from hotseat.snapshots.stores.durable import locked, make_folders, staged, sync_folder, write_file
from hotseat.snapshots.stores.protocol import (
    Layer,
    Overtaken,
    SnapshotCorrupt,
    SnapshotUnavailable,
    Written,
)

ABANDONED_AFTER_SECONDS = 24 * 3600

_TAG = "org.opencontainers.image.ref.name"
_PIECE_BYTES = 1024 * 1024


class _Entry(Layer, frozen=True):
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class _Index(msgspec.Struct, rename="camel"):
    schema_version: int
    manifests: list[_Entry] | None


class Layout:
    def __init__(self, root: Path, name: str) -> None:
        self.path = root / name
        self._root = root
        self._index = self.path / "index.json"
        self._blobs = self.path / "blobs/sha256"
        self._pending = self.path / "pending"

    def blob(self, digest: str) -> Path:
        if not re.fullmatch(DIGEST_PATTERN, digest):
            raise ValueError(f"{digest!r} is not a digest")
        return self._blobs / _hex(digest)

    def entries(self) -> dict[str, _Entry]:
        """By tag."""
        # In this order, because the index is made before the blobs' folder.
        expected = self._blobs.exists()
        try:
            entries = msgspec.json.decode(self._index.read_bytes(), type=_Index).manifests or []
        except (FileNotFoundError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and not expected:
                return {}
            raise SnapshotCorrupt(
                f"{self._index} is missing or damaged; restore it from a backup, "
                "or remove its folder to start the seat empty"
            ) from None
        tagged = {entry.annotations[_TAG]: entry for entry in entries if _TAG in entry.annotations}
        # A copy that was given no tag must not read as an empty repository.
        return tagged or {_hex(entry.digest): entry for entry in entries}

    def manifest(self, tag: str) -> bytes | None:
        entry = self.entries().get(tag)
        body = self._manifest(entry.digest) if entry else None
        if entry and body is not None and digest_of(body) != entry.digest:
            raise SnapshotCorrupt(
                f"the manifest of oci:{self.path}:{tag} does not match its digest; "
                "restore an older snapshot"
            )
        return body

    def pin(self, digest: str, size: int | None = None) -> bool:
        """Whether the blob is there. If so, it stays until a manifest has named it."""
        if not self.blob(digest).exists():
            return False
        with self._changing():
            found = _size(self.blob(digest))
            if found is None or size not in (None, found):
                return False
            self._pin_of(digest).touch()
            return True

    def add(self, layer: Layer, data: bytes | Path) -> None:
        if self.pin(layer.digest, layer.size):
            return
        self._create()
        with staged(self._pending, _verified(layer, data)) as file, locked(self.path):
            self._pin_of(layer.digest).touch()
            # The folder is synced with the manifest that names this.
            file.rename(self.blob(layer.digest))

    def link(self, layer: Layer, source: "Layout") -> bool:
        if self.pin(layer.digest, layer.size):
            return True
        with self._changing():
            self._pin_of(layer.digest).touch()
            try:
                os.link(source.blob(layer.digest), self.blob(layer.digest))
            except OSError:
                return False
            return True

    def put(self, tag: str, body: bytes, seen: frozenset[str] | None) -> Written:
        digest, named = digest_of(body), _named_by(body) or {}
        with self._changing():
            entries = self.entries()
            if seen is not None and seen != entries.keys():
                raise Overtaken(f"others keep writing to {self.path}; try again")
            for blob, size in named.items():
                if _size(self.blob(blob)) != size:
                    raise SnapshotCorrupt(
                        f"{self.blob(blob)} is missing or has the wrong size; "
                        "use a snapshot that does not need it"
                    )
            if self._manifest(digest) != body:
                with staged(self._pending, [body]) as file:
                    file.rename(self.blob(digest))
            sync_folder(self._blobs)
            self._write(entries | {tag: _Entry(MANIFEST_TYPE, digest, len(body), {_TAG: tag})})
            for pin in set(os.listdir(self._pending)).intersection(map(_hex, named)):
                (self._pending / pin).unlink()
            stored = self.manifest(tag)
            return Written(digest_of(stored) if stored else None, frozenset(self.entries()))

    def remove(self, digests: Collection[str], unsaved: bool) -> None:
        """Remove these manifests, and the blobs that nothing needs any more."""
        if not self._blobs.exists():
            return
        with self._changing():
            entries = self.entries()
            kept = {tag: entry for tag, entry in entries.items() if entry.digest not in digests}
            if kept != entries:
                self._write(kept)
            abandoned = float("inf") if unsaved else time.time() - ABANDONED_AFTER_SECONDS
            _remove_files(self._pending, lambda path: path.stat().st_mtime < abandoned)
            needed, complete = self._reachable(entry.digest for entry in kept.values())
            # A manifest that cannot be read may need any of them, once it has been repaired.
            if not complete:
                return
            needed.update(os.listdir(self._pending))
            released, _ = self._reachable(digests)
            # A blob that no manifest has named yet may be part of a copy that skopeo is making.
            _remove_files(
                self._blobs,
                lambda path: (
                    path.name not in needed
                    and (path.name in released or path.stat().st_mtime < abandoned)
                ),
            )

    def _reachable(self, manifests: Iterable[str]) -> tuple[set[str], bool]:
        """The files of these manifests and their blobs, and whether all could be read."""
        names, complete = set[str](), True
        for digest in set(manifests):
            body = self._manifest(digest)
            named = _named_by(body) if body and digest_of(body) == digest else None
            complete &= named is not None
            names.update(map(_hex, [digest, *(named or ())]))
        return names, complete

    def _manifest(self, digest: str) -> bytes | None:
        try:
            with self.blob(digest).open("rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_MANIFEST_BYTES + 1))
        except FileNotFoundError:
            return None

    def _write(self, entries: dict[str, _Entry]) -> None:
        write_file(self._index, msgspec.json.encode(_Index(2, [*entries.values()])), self._pending)

    def _pin_of(self, digest: str) -> Path:
        return self._pending / _hex(digest)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        self._create()
        with locked(self.path):
            yield

    def _create(self) -> None:
        if self._pending.exists() and self._blobs.exists():
            return
        make_folders(self._root, self._pending)
        with locked(self.path):
            if not self._blobs.exists():
                with staged(self._pending, [b'{"imageLayoutVersion":"1.0.0"}']) as file:
                    file.rename(self.path / "oci-layout")
                self._write(self.entries())
                make_folders(self.path, self._blobs)


def _hex(digest: str) -> str:
    return digest.removeprefix("sha256:")


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return None


def _named_by(body: bytes) -> dict[str, int] | None:
    """The size of each blob that a manifest needs. None unless it is an image manifest."""
    manifest = parse_manifest(body)
    if manifest is None or manifest.config is None:
        return None
    return {blob.digest: blob.size for blob in (manifest.config, *manifest.layers)}


def _remove_files(folder: Path, doomed: Callable[[Path], bool]) -> None:
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if doomed(path):
                path.unlink()


def _verified(layer: Layer, data: bytes | Path) -> Iterator[bytes]:
    digest, size = hashlib.sha256(), 0
    for piece in [data] if isinstance(data, bytes) else _pieces(data):
        digest.update(piece)
        size += len(piece)
        yield piece
    if (digest.hexdigest(), size) != (_hex(layer.digest), layer.size):
        raise SnapshotUnavailable(f"the bytes to be saved as {layer.digest} do not match it")


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece
