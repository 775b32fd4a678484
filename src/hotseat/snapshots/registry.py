"""A client for one OCI registry. It believes no bytes that it has not hashed."""

import asyncio
import contextlib
import functools
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Annotated, NamedTuple, Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from hotseat.model.references import DIGEST_PATTERN
from hotseat.snapshots.registry_transport import RegistryError, Retries, Transport, Unavailable
from hotseat.wire.agent_calls import RegistryAccess

T = TypeVar("T")

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
MAX_MANIFEST_BYTES = 4 * 1024 * 1024

# A registry answers 404 for a manifest whose type was not asked for, as if there were none.
_ACCEPT = ", ".join(
    (
        MANIFEST_TYPE,
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
    )
)
_PIECE_BYTES = 1024 * 1024
_TAGS_PER_PAGE = 1000
_MAX_TAG_PAGES = 1000


class Descriptor(msgspec.Struct, frozen=True, rename="camel"):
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


class Found(NamedTuple):
    digest: str
    manifest: Manifest


class _Tags(msgspec.Struct):
    tags: list[str] | None = None


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


_EMPTY = b"{}"
_EMPTY_CONFIG = Descriptor("application/vnd.oci.empty.v1+json", digest_of(_EMPTY), len(_EMPTY))


class Registry:
    """Every call raises RegistryError, after a few tries where the fault may pass.

    Repositories, tags and digests must already be valid ones.
    """

    def __init__(self, access: RegistryAccess) -> None:
        self._transport = Transport(access)
        self._name = self._transport.name

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def manifest(self, repository: str, tag_or_digest: str) -> Found | None:
        """None if the registry says that it has none."""

        async def attempt() -> Found | None:
            path, headers = f"/v2/{repository}/manifests/{tag_or_digest}", {"Accept": _ACCEPT}
            async with self._transport.request("GET", path, _pull(repository), headers) as response:
                if await self._expect(response, 200, 404) == 404:
                    return None
                body = await self._transport.read(response, MAX_MANIFEST_BYTES)
            digest = digest_of(body)
            named = response.headers.get("Docker-Content-Digest", digest)
            if digest != (tag_or_digest if ":" in tag_or_digest else named):
                raise Unavailable(f"{self._name} sent a manifest that does not match its digest")
            return Found(digest, self._decode(body, Manifest))

        return await _retrying(attempt)

    async def put_artifact(
        self,
        repository: str,
        tag: str,
        artifact_type: str,
        layers: tuple[Descriptor, ...],
        annotations: dict[str, str] | None = None,
    ) -> str:
        """Tag layers that were put before, and give the manifest's digest.

        The last writer of a tag wins: a registry has no conditional write.
        """
        manifest = Manifest(2, MANIFEST_TYPE, artifact_type, _EMPTY_CONFIG, layers, annotations)
        body = msgspec.json.encode(manifest, order="deterministic")
        if len(body) > MAX_MANIFEST_BYTES:
            raise RegistryError("the manifest passes the 4 MiB that a registry takes")
        await self.put_blob(repository, _EMPTY_CONFIG, _EMPTY)

        async def attempt() -> str:
            path, headers = f"/v2/{repository}/manifests/{tag}", {"Content-Type": MANIFEST_TYPE}
            request = self._transport.request("PUT", path, _push(repository), headers, body)
            async with request as response:
                return await self._confirmed(response, digest_of(body))

        return await _retrying(attempt)

    async def delete_manifest(self, repository: str, digest: str) -> None:
        """Remove a manifest, if it is there, and with it every tag that names it."""

        async def attempt() -> None:
            path, scope = f"/v2/{repository}/manifests/{digest}", f"repository:{repository}:delete"
            async with self._transport.request("DELETE", path, scope) as response:
                if await self._expect(response, 202, 404, 405) == 405:
                    raise RegistryError(f"{self._name} does not allow deleting; enable that")

        await _retrying(attempt)

    async def tags(self, repository: str) -> list[str]:
        async def page(target: str | URL) -> tuple[list[str], URL | None]:
            async with self._transport.request("GET", target, _pull(repository)) as response:
                if await self._expect(response, 200, 404) == 404:
                    return [], None
                body = await self._transport.read(response, MAX_MANIFEST_BYTES)
                link = response.links.get("next")
                following = self._transport.follow(response, str(link["url"])) if link else None
                return self._decode(body, _Tags).tags or [], following

        tags: list[str] = []
        target: str | URL = f"/v2/{repository}/tags/list?n={_TAGS_PER_PAGE}"
        for _ in range(_MAX_TAG_PAGES):
            more, following = await _retrying(functools.partial(page, target))
            tags += more
            if following is None:
                return tags
            target = following
        raise RegistryError(f"{self._name} lists more than {_MAX_TAG_PAGES} pages of tags")

    async def has_blob(self, repository: str, digest: str) -> bool:
        async def attempt() -> bool:
            path = f"/v2/{repository}/blobs/{digest}"
            async with self._transport.request("HEAD", path, _pull(repository)) as response:
                return await self._expect(response, 200, 404) == 200

        return await _retrying(attempt)

    async def blob(self, repository: str, blob: Descriptor) -> AsyncGenerator[bytes, None]:
        """A blob's bytes, which count only once this has ended without an error.

        A transfer that breaks goes on from where it was.
        """
        digest, size, retries = hashlib.sha256(), 0, Retries()
        while size < blob.size:
            try:
                async with contextlib.aclosing(self._rest(repository, blob, size)) as pieces:
                    async for piece in pieces:
                        size += len(piece)
                        if size > blob.size:
                            raise self._damaged(blob)
                        digest.update(piece)
                        yield piece
                break
            except Unavailable as error:
                await retries.pause_after(error)
        if size != blob.size or f"sha256:{digest.hexdigest()}" != blob.digest:
            raise self._damaged(blob)

    async def put_blob(
        self,
        repository: str,
        blob: Descriptor,
        content: bytes | Path,
        *,
        also_in: str | None = None,
    ) -> None:
        """Upload a blob, unless it is there or can be mounted from the repository `also_in`."""
        start, scope = f"/v2/{repository}/blobs/uploads/", _push(repository)
        if also_in is not None:
            start += f"?mount={blob.digest}&from={also_in}"
            scope += f" {_pull(also_in)}"
        body = content if isinstance(content, bytes) else functools.partial(_file_pieces, content)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(blob.size)}

        # Always in two steps: some registries accept a single POST, and store nothing.
        async def attempt() -> None:
            async with self._transport.request("POST", start, scope) as response:
                if await self._expect(response, 201, 202) == 201:
                    return
                place = self._transport.follow(response, response.headers.get("Location"))
            joint = "&" if place.raw_query_string else "?"
            place = URL(f"{place}{joint}digest={blob.digest}", encoded=True)
            async with self._transport.request("PUT", place, scope, headers, body) as response:
                await self._confirmed(response, blob.digest)

        if not await self.has_blob(repository, blob.digest):
            await _retrying(attempt)

    async def _rest(
        self, repository: str, blob: Descriptor, offset: int
    ) -> AsyncGenerator[bytes, None]:
        path = f"/v2/{repository}/blobs/{blob.digest}"
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        async with self._transport.request("GET", path, _pull(repository), headers) as response:
            skip = offset if await self._expect(response, 200, 206) == 200 else 0
            async for piece in response.content.iter_chunked(_PIECE_BYTES):
                if len(piece) > skip:
                    yield piece[skip:]
                skip = max(skip - len(piece), 0)

    async def _expect(self, response: aiohttp.ClientResponse, *statuses: int) -> int:
        if response.status not in statuses:
            raise RegistryError(await self._transport.refusal(response))
        return response.status

    async def _confirmed(self, response: aiohttp.ClientResponse, digest: str) -> str:
        await self._expect(response, 201)
        if response.headers.get("Docker-Content-Digest", digest) != digest:
            raise Unavailable(f"{self._name} stored something other than {digest}")
        return digest

    def _decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError):
            raise RegistryError(f"{self._name} sent a document that is not OCI's") from None

    def _damaged(self, blob: Descriptor) -> RegistryError:
        return RegistryError(f"{self._name} sent bytes that do not match {blob.digest}")


async def _retrying(attempt: Callable[[], Awaitable[T]]) -> T:
    retries = Retries()
    while True:
        try:
            return await attempt()
        except Unavailable as error:
            await retries.pause_after(error)


async def _file_pieces(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while piece := await asyncio.to_thread(file.read, _PIECE_BYTES):
            yield piece


def _pull(repository: str) -> str:
    return f"repository:{repository}:pull"


def _push(repository: str) -> str:
    return f"repository:{repository}:pull,push"
