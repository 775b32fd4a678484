"""A snapshot, and the OCI artifact that stands for it."""

import enum
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from hotseat.model.keys import Key, SeatKey
from hotseat.model.text import quoted
from hotseat.snapshots.oci import EMPTY_CONFIG, artifact, digest_of, parse_manifest
from hotseat.snapshots.stores.protocol import Layer, SnapshotCorrupt
from hotseat.snapshots.tags import position_of

ARTIFACT_TYPE = "application/vnd.hotseat.snapshot.v1"
MEMORY_TYPES = "application/vnd.hotseat.memory."
# The note that says why a seat with `state: memory` was saved without it.
MEMORY_LOST = "memory-lost"
# The note that says that the seat had been recovered, and no caller was answered so.
UNTOLD = "untold"

_OWN = "dev.hotseat.snapshot."
_NOTE = "dev.hotseat.note."
_CREATED = "org.opencontainers.image.created"

_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Origin(enum.StrEnum):
    SAVED = "saved"
    WOKEN = "woken"
    RESTORED = "restored"
    FORKED = "forked"
    DELETED = "deleted"


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    """A state of a seat. Without layers, that of a seat that started empty.

    `final`: no instance ran when it was taken, so nothing newer can exist. `from_final`: of a
    wake, whether it started from such a state or from none. A wake keeps the `saved_at` of that
    state. `seat` is who wrote it, and so another seat after a copy. `notes` are the committer's
    own, and go wherever the layers go.
    """

    tag: str = ""
    digest: str = ""
    seat: SeatKey
    origin: Origin
    layers: tuple[Layer, ...] = ()
    workspace_bytes: int = 0
    final: bool = False
    from_final: bool = False
    saved_at: datetime
    written_at: datetime
    holder: str = ""
    notes: dict[str, str] = {}

    @property
    def epoch(self) -> int:
        """0 for a copy that has only the alias."""
        position = position_of(self.tag)
        return position.epoch if position else 0

    @property
    def stored_bytes(self) -> int:
        return sum(layer.size for layer in set(self.layers))


def files_of(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    return tuple(layer for layer in layers if not layer.media_type.startswith(MEMORY_TYPES))


def memory_of(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    return tuple(layer for layer in layers if layer.media_type.startswith(MEMORY_TYPES))


class _Annotations(msgspec.Struct, rename="kebab"):
    namespace: str
    function: str
    tenant: str
    origin: Origin
    workspace_bytes: Annotated[int, msgspec.Meta(ge=0, lt=1 << 61)]
    final: bool
    from_final: bool
    saved_at: _Time
    written_at: _Time
    holder: str
    # A registry deletes by digest, with every tag on it, so no two tags may share a manifest.
    tag: str


def encode(snapshot: Snapshot) -> bytes:
    own = _Annotations(
        *snapshot.seat.function,
        tenant=snapshot.seat.tenant,
        origin=snapshot.origin,
        workspace_bytes=snapshot.workspace_bytes,
        final=snapshot.final,
        from_final=snapshot.from_final,
        saved_at=snapshot.saved_at,
        written_at=snapshot.written_at,
        holder=snapshot.holder,
        tag=snapshot.tag,
    )
    annotations = {
        _OWN + name: value if isinstance(value, str) else str(value).lower()
        for name, value in msgspec.to_builtins(own).items()
    }
    annotations[_CREATED] = annotations[f"{_OWN}written-at"]
    annotations |= {_NOTE + name: value for name, value in snapshot.notes.items()}
    return artifact(ARTIFACT_TYPE, snapshot.layers, annotations)


def decode(body: bytes, tag: str, reference: str) -> Snapshot:
    """Raises SnapshotCorrupt. The tag that it is found under counts, not the one it was given."""
    cure = "restore an older snapshot, or delete the seat"
    manifest = parse_manifest(body)
    if manifest is None:
        raise SnapshotCorrupt(f"{reference} is not an OCI manifest; {cure}")
    kind = manifest.artifact_type or ""
    if kind != ARTIFACT_TYPE and kind.startswith(ARTIFACT_TYPE.removesuffix("1")):
        raise SnapshotCorrupt(f"{reference} has the newer format {quoted(kind)}; upgrade Hotseat")
    if kind != ARTIFACT_TYPE or not manifest.layers:
        raise SnapshotCorrupt(f"{reference} is not a snapshot of Hotseat's; {cure}")
    annotations = manifest.annotations or {}
    try:
        own = msgspec.convert(_under(_OWN, annotations), _Annotations, strict=False)
        saved_at, written_at = own.saved_at.astimezone(UTC), own.written_at.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise SnapshotCorrupt(f"{reference} has damaged annotations ({error}); {cure}") from None
    return Snapshot(
        tag=tag,
        digest=digest_of(body),
        seat=SeatKey(Key(own.namespace, own.function), own.tenant),
        origin=own.origin,
        layers=() if manifest.layers == (EMPTY_CONFIG,) else manifest.layers,
        workspace_bytes=own.workspace_bytes,
        final=own.final,
        from_final=own.from_final,
        saved_at=saved_at,
        written_at=written_at,
        holder=own.holder,
        notes=_under(_NOTE, annotations),
    )


def _under(prefix: str, annotations: dict[str, str]) -> dict[str, str]:
    return {k.removeprefix(prefix): v for k, v in annotations.items() if k.startswith(prefix)}
