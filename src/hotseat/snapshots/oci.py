"""OCI's documents, as far as Hotseat reads and writes them."""

import hashlib
from typing import Annotated

import msgspec

from hotseat.model.references import DIGEST_PATTERN

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
MAX_MANIFEST_BYTES = 4 * 1024 * 1024


class Descriptor(msgspec.Struct, frozen=True, rename="camel"):
    """`digest` is `sha256:` and 64 hexadecimal digits."""

    media_type: str
    digest: Annotated[str, msgspec.Meta(pattern=rf"^{DIGEST_PATTERN}\Z")]
    size: Annotated[int, msgspec.Meta(ge=0)]


class Manifest(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """An image manifest. Any other kind reads as one without layers."""

    schema_version: int
    media_type: str | None = None
    artifact_type: str | None = None
    config: Descriptor | None = None
    layers: tuple[Descriptor, ...] = ()
    annotations: dict[str, str] | None = None


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


EMPTY = b"{}"
EMPTY_CONFIG = Descriptor("application/vnd.oci.empty.v1+json", digest_of(EMPTY), len(EMPTY))


def artifact(
    artifact_type: str, layers: tuple[Descriptor, ...], annotations: dict[str, str] | None
) -> bytes:
    """A manifest, for a repository that has its layers and `EMPTY_CONFIG`."""
    # Some registries refuse a manifest without layers, so OCI has the empty blob stand in.
    layers = layers or (EMPTY_CONFIG,)
    manifest = Manifest(2, MANIFEST_TYPE, artifact_type, EMPTY_CONFIG, layers, annotations)
    return msgspec.json.encode(manifest, order="deterministic")


def parse_manifest(body: bytes) -> Manifest | None:
    try:
        return msgspec.json.decode(body, type=Manifest)
    except (ValueError, RecursionError):
        return None
