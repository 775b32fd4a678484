"""Whether a registry takes an artifact, gives it back, and deletes it."""

import asyncio
import contextlib
import secrets

from hotseat.doctor.rounds import cause_and_cure, failed, passed
from hotseat.model.checks import Check
from hotseat.snapshots.oci import EMPTY, EMPTY_CONFIG, artifact, digest_of
from hotseat.snapshots.registry import Registry
from hotseat.snapshots.registry_transport import RegistryError
from hotseat.wire.agent_calls import RegistryAccess

PUSH, DELETE = "registry-push", "registry-delete"

# No name of a namespace or a function has an underscore.
_SCRATCH = "doctor_trial"
_TYPE = "application/vnd.hotseat.trial.v1"
_STEP_SECONDS = 12
_DELETING = (
    "enable deleting (in distribution, REGISTRY_STORAGE_DELETE_ENABLED=true) and give these "
    "credentials that right; until then, every snapshot stays, even a deleted seat's"
)


async def check_registry(access: RegistryAccess, prefix: str) -> list[Check]:
    """In a repository of its own under `prefix`."""
    repository = f"{prefix}/{_SCRATCH}".removeprefix("/")
    place = f"{access.host}/{repository}"
    async with Registry(access) as registry:
        tag = secrets.token_hex(8)
        try:
            async with asyncio.timeout(_STEP_SECONDS):
                await registry.upload_blob(repository, EMPTY_CONFIG, EMPTY)
                try:
                    await registry.delete_manifest(repository, digest_of(_manifest(tag)))
                except RegistryError:
                    tag = "kept"  # What cannot be deleted must not pile up.
        except (RegistryError, TimeoutError) as error:
            return [_not_pushed(place, error)]
        pushed = await _push(registry, repository, tag, place)
        # Even after a push that failed, which may have arrived.
        deleted = await _delete(registry, repository, tag, place)
    return [pushed] if pushed.cure else [pushed, deleted]


def _manifest(tag: str) -> bytes:
    return artifact(_TYPE, (), {"dev.hotseat.trial": tag})


async def _push(registry: Registry, repository: str, tag: str, place: str) -> Check:
    try:
        async with asyncio.timeout(_STEP_SECONDS):
            await registry.put_manifest(repository, tag, _manifest(tag))
            stored = await registry.manifest_bytes(repository, tag)
            tags = await registry.tags(repository)
    except (RegistryError, TimeoutError) as error:
        return _not_pushed(place, error)
    if stored != _manifest(tag) or tag not in tags:
        return failed(
            PUSH,
            f"{place} does not show at once what it has accepted",
            "name the registry itself, not a cache or a replica of it",
        )
    return passed(PUSH, f"{place} took an artifact, and gave it back")


def _not_pushed(place: str, error: Exception) -> Check:
    cause, cure = cause_and_cure(error, "check --registry, and that the registry runs and has room")
    return failed(PUSH, f"pushing to {place}: {cause or _silence()}", cure)


async def _delete(registry: Registry, repository: str, tag: str, place: str) -> Check:
    digest, cause = digest_of(_manifest(tag)), _silence()
    with contextlib.suppress(TimeoutError):
        try:
            async with asyncio.timeout(_STEP_SECONDS):
                await registry.delete_manifest(repository, digest)
                if await registry.manifest_bytes(repository, digest) is None:
                    return passed(DELETE, f"{place} deleted it")
            cause = "the registry agreed to delete it, and did not"
        except RegistryError as error:
            cause = cause_and_cure(error, "")[0]
    return failed(DELETE, f"{place}:{tag} stays: {cause}", _DELETING)


def _silence() -> str:
    return f"no answer came within {_STEP_SECONDS} s"
