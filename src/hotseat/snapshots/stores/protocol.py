"""What every snapshot store offers."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Protocol

import msgspec

from hotseat.model.errors import HotseatError
from hotseat.model.references import DIGEST_PATTERN


class SnapshotUnavailable(HotseatError):
    """The store is down, full, refusing or the wrong one. This says nothing of what it holds."""


class SnapshotCorrupt(HotseatError):
    """A snapshot is there and cannot be read. It is left in place."""


class Layer(msgspec.Struct, frozen=True, rename="camel"):
    """An OCI descriptor. `digest` is `sha256:` and 64 hexadecimal digits."""

    media_type: str
    digest: Annotated[str, msgspec.Meta(pattern=rf"^{DIGEST_PATTERN}\Z")]
    size: Annotated[int, msgspec.Meta(ge=0)]


class Blobs(Protocol):
    """The blobs of one seat's repository. Every call may raise SnapshotUnavailable."""

    async def has(self, digest: str) -> bool:
        """Whether the blob is there, so that a snapshot may name it without a push."""

    async def push(self, layer: Layer, data: bytes | Path) -> None:
        """Store a blob durably, unless it is there. A file stays the caller's."""

    def pull(self, layer: Layer) -> AsyncIterator[bytes]:
        """A blob's bytes, which count only once this has ended without an error.

        Raises SnapshotCorrupt if the blob is missing or does not match its digest.
        """
