"""What every snapshot store offers. Any call may raise SnapshotUnavailable."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from hotseat.model.errors import HotseatError
from hotseat.snapshots.oci import Descriptor

Layer: TypeAlias = Descriptor


class SnapshotUnavailable(HotseatError):
    """The store is down, full, refusing or the wrong one. This says nothing of what it holds."""


class BackendAway(SnapshotUnavailable):
    """The store's credentials or marker cannot be read now. A request waits for that, as it would
    for its claim."""


class StoreFull(SnapshotUnavailable):
    """Within `spare_room()`, there is room for the few small writes that a deletion begins with."""

    def __init__(
        self, message: str, spare_room: Callable[[], AbstractAsyncContextManager[None]]
    ) -> None:
        super().__init__(message)
        self.spare_room = spare_room


class SnapshotCorrupt(HotseatError):
    """A snapshot is there and cannot be read. It is left in place."""


class Overtaken(SnapshotUnavailable):
    """A conditional write found other tags than its caller had seen, and wrote nothing."""


class Blobs(Protocol):
    """The blobs of one seat's repository."""

    async def has(self, digest: str) -> bool:
        """Whether the blob is there, so that a snapshot may name it without a push."""

    async def push(self, layer: Layer, data: bytes | Path) -> None:
        """Store a blob, unless it is there. A file stays the caller's."""

    def pull(self, layer: Layer) -> AsyncIterator[bytes]:
        """A blob's bytes, which count only once this has ended without an error.

        Raises SnapshotCorrupt if the blob is missing or does not match its digest.
        """


class Written(NamedTuple):
    """What was read back after a write: the digest under its tag, and all tags."""

    digest: str | None
    tags: frozenset[str]


class Repository(Blobs, Protocol):
    """Blobs, and tagged manifests that name them."""

    @property
    def name(self) -> str: ...

    @property
    def conditional(self) -> bool:
        """Whether `put` raises Overtaken. If not, the last writer of a tag wins."""

    @property
    def in_doubt(self) -> Collection[str]:
        """Tags whose `put` this process began without seeing it end, so that it may yet land."""

    def reference(self, tag: str) -> str:
        """As skopeo spells it."""

    async def tags(self) -> frozenset[str]:
        """Empty only if the right store says so."""

    async def get(self, tag: str) -> bytes | None:
        """A manifest. Raises SnapshotCorrupt if it does not match its digest."""

    async def digest(self, tag: str) -> str | None:
        """What a tag names, even if that cannot be read."""

    async def put(self, tag: str, manifest: bytes, seen: frozenset[str]) -> Written:
        """Tag a manifest durably. `seen` is what `tags` has just answered."""

    async def alias(self, tag: str, manifest: bytes) -> None:
        """Move a tag to a manifest that has just been put."""

    async def link(self, layer: Layer, source: str) -> bool:
        """Share a blob of another repository of this store, if that needs no copy."""

    async def remove(self, digests: Collection[str], *, unsaved: bool = False) -> bool:
        """Remove manifests, with every tag on them. False if the store does not allow it.

        With `unsaved`, the blobs of saves in progress need not be spared.
        """


class Index(Protocol):
    """Short notes, under names of two or more characters that are valid as tags."""

    async def names(self, after: str = "", limit: int | None = None) -> list[str]:
        """In order."""

    async def read(self, name: str) -> str | None: ...

    async def add(self, name: str, note: str = "") -> None:
        """Does nothing if the name is there."""

    async def remove(self, name: str) -> None:
        """Does nothing if the store does not allow it."""


class SnapshotStore(Protocol):
    """Its repositories and indexes work only while it shows the marker that is expected."""

    @property
    def name(self) -> str:
        """For messages. It holds no credential."""

    async def marker(self) -> str | None:
        """The id that the store shows now."""

    async def create_marker(self) -> str:
        """The store's id, made if it has none. Racing creators get the same one.

        Once a marker is expected, this only checks it.
        """

    def expect(self, marker: str) -> None:
        """Name the id that the installation has recorded."""

    def repository(self, name: str) -> Repository: ...

    def index(self, name: str) -> Index: ...

    async def collect_garbage(self) -> None:
        """Free what interrupted work left behind, where that falls to Hotseat. May take long."""

    async def close(self) -> None: ...
