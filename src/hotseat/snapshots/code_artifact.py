"""Code as an OCI artifact: one layer, which is the archive itself."""

from pathlib import Path

from hotseat.model.errors import HotseatError, InvalidInput
from hotseat.model.functions import Code
from hotseat.model.references import Reference, parse_reference
from hotseat.model.text import quoted
from hotseat.snapshots.code_pack import MAX_ARCHIVE_BYTES
from hotseat.snapshots.docker_config import login_for
from hotseat.snapshots.oci import Descriptor, Manifest
from hotseat.snapshots.registry import Registry
from hotseat.snapshots.registry_url import parse_registry
from hotseat.wire.agent_calls import RegistryAccess

ARTIFACT_TYPE = "application/vnd.hotseat.code.v1"
LAYER_TYPE = "application/vnd.hotseat.code.layer.v1.tar"


def reference_of(code: Code) -> Reference:
    """Raises InvalidInput."""
    try:
        return parse_reference(code.oci or "")
    except ValueError as error:
        raise InvalidInput(f"code.oci {quoted(code.oci or '')} {error}") from None


async def code_layer(registry: Registry, code: Code) -> Descriptor:
    """The archive that `code.oci` names, of which nothing has been read yet. Raises HotseatError.

    A snapshot is one tenant's own, and must never be handed to another as code.
    """
    reference = reference_of(code)
    found = await registry.manifest(reference.repository, reference.digest)
    if found is None:
        raise HotseatError(f'{reference} does not exist; push the code with "hotseat apply"')
    layer = _sole_layer(found.manifest)
    if layer is None:
        raise InvalidInput(
            f"{reference} is not code; code.oci takes only an artifact of type {ARTIFACT_TYPE} "
            f'with one layer of type {LAYER_TYPE}, as "hotseat apply" pushes'
        )
    if layer.size > MAX_ARCHIVE_BYTES:
        raise InvalidInput(f"{reference} is past the limit of 512 MiB")
    if code.sha256 and layer.digest != f"sha256:{code.sha256}":
        raise InvalidInput(f"{reference} holds {layer.digest}; correct or remove code.sha256")
    return layer


def _sole_layer(manifest: Manifest) -> Descriptor | None:
    is_code = manifest.artifact_type == ARTIFACT_TYPE
    types = [layer.media_type for layer in manifest.layers]
    return manifest.layers[0] if is_code and types == [LAYER_TYPE] else None


class CodeRegistry:
    """Where an installation keeps uploaded code: the repository `code` under `url`.

    `ca` is PEM. Making one raises InvalidInput, and its calls raise HotseatError.
    """

    def __init__(self, url: str, docker_config: bytes | None, ca: bytes | None = None) -> None:
        self._access, prefix = parse_registry(url, docker_config, ca)
        self._repository = f"{prefix}/code".removeprefix("/")
        self._docker_config = docker_config
        self._registry = Registry(self._access)

    def access_to(self, host: str) -> RegistryAccess:
        """What the installation knows of this registry, which need not be its own."""
        if host == self._access.host:
            return self._access
        login = login_for(self._docker_config, host)
        return RegistryAccess(host=host, login=login, ca=self._access.ca)

    async def find(self, sha256: str) -> str | None:
        """The `code.oci` of the archive with this digest, if all of it is there."""
        found = await self._registry.manifest(self._repository, _tag(sha256))
        layer = _sole_layer(found.manifest) if found else None
        if found is None or layer is None or layer.digest != f"sha256:{sha256}":
            return None
        whole = await self._registry.has_blob(self._repository, layer.digest)
        return self._reference(found.digest) if whole else None

    async def push(self, sha256: str, archive: Path) -> str:
        """The same archive always gives the same `code.oci`, so applying it again is no change."""
        tag = _tag(sha256)
        layer = Descriptor(LAYER_TYPE, f"sha256:{sha256}", archive.stat().st_size)
        await self._registry.put_blob(self._repository, layer, archive)
        digest = await self._registry.put_artifact(self._repository, tag, ARTIFACT_TYPE, (layer,))
        return self._reference(digest)

    async def close(self) -> None:
        await self._registry.close()

    def _reference(self, digest: str) -> str:
        return str(Reference(self._access.host, self._repository, digest))


def _tag(sha256: str) -> str:
    """Keeps the artifact from being collected. `sha256-DIGEST` is OCI's own, for referrers."""
    if len(sha256) != 64 or sha256.strip("0123456789abcdef"):
        raise InvalidInput(f"{quoted(sha256)} is not 64 hexadecimal digits")
    return f"code-{sha256}"
