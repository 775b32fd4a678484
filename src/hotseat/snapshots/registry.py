"""A client for one OCI registry. It believes no bytes that it has not hashed."""

import asyncio
import contextlib
import functools
import hashlib
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from hotseat.model.references import DIGEST_PATTERN
from hotseat.snapshots.oci import (
    EMPTY,
    EMPTY_CONFIG,
    MANIFEST_TYPE,
    MAX_MANIFEST_BYTES,
    Descriptor,
    Manifest,
    artifact,
    digest_of,
)
from hotseat.snapshots.registry_transport import (
    AccessDenied,
    Damaged as Damaged,
    Logins,
    RegistryError,
    Retries,
    Transport,
    Unavailable,
)
from hotseat.wire.agent_calls import RegistryAccess

T = TypeVar("T")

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
# Some registries ignore the size of a page, and send all tags at once.
_MAX_TAG_PAGE_BYTES = 64 * 1024 * 1024


class DeletionRefused(RegistryError):
    """A registry deletes nothing, or not for these credentials."""


class _Garbled(Damaged, Unavailable):
    """Small enough to ask for again."""


class Found(NamedTuple):
    digest: str
    manifest: Manifest


class _Tags(msgspec.Struct):
    name: str | None = None
    tags: list[str] | msgspec.UnsetType | None = msgspec.UNSET


class Registry:
    """Every call raises RegistryError, after a few tries where the fault may pass.

    Repositories, tags and digests must already be valid ones. For the first `restart_seconds` of
    an outage, calls wait for the registry to come back.
    """

    def __init__(
        self, access: RegistryAccess, logins: Logins | None = None, restart_seconds: float = 0
    ) -> None:
        self._transport = Transport(access, logins, restart_seconds)
        self._name = self._transport.name

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def manifest(self, repository: str, tag_or_digest: str) -> Found | None:
        """None if the registry says that it has none."""
        body = await self.manifest_bytes(repository, tag_or_digest)
        return None if body is None else Found(digest_of(body), self._decode(body, Manifest))

    async def manifest_bytes(self, repository: str, tag_or_digest: str) -> bytes | None:
        async def attempt() -> bytes | None:
            path, headers = f"/v2/{repository}/manifests/{tag_or_digest}", {"Accept": _ACCEPT}
            async with self._transport.request("GET", path, _pull(repository), headers) as response:
                body = await self._document(response, MAX_MANIFEST_BYTES)
            if body is None:
                return None
            digest = digest_of(body)
            named = response.headers.get("Docker-Content-Digest", digest)
            if digest != (tag_or_digest if ":" in tag_or_digest else named):
                raise _Garbled(f"{self._name} sent a manifest that does not match its digest")
            return body

        return await _retrying(attempt)

    async def manifest_digest(self, repository: str, tag: str) -> str | None:
        """What the registry says that a tag names, unverified. None also if it cannot say."""

        async def attempt() -> str | None:
            path, headers = f"/v2/{repository}/manifests/{tag}", {"Accept": _ACCEPT}
            async with self._transport.request("GET", path, _pull(repository), headers) as response:
                body = await self._document(response, MAX_MANIFEST_BYTES)
            if body is None:
                return None
            named = response.headers.get("Docker-Content-Digest", "")
            return named if re.fullmatch(DIGEST_PATTERN, named) else digest_of(body)

        with contextlib.suppress(Damaged):
            return await _retrying(attempt)
        return None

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
        body = artifact(artifact_type, layers, annotations)
        if len(body) > MAX_MANIFEST_BYTES:
            raise RegistryError("the manifest passes the 4 MiB that a registry takes")
        await self.put_blob(repository, EMPTY_CONFIG, EMPTY)
        return await self.put_manifest(repository, tag, body)

    async def put_manifest(self, repository: str, tag: str, body: bytes) -> str:
        digest, tried = digest_of(body), False

        async def put(name: str) -> str:
            path, headers = f"/v2/{repository}/manifests/{name}", {"Content-Type": MANIFEST_TYPE}
            request = self._transport.request("PUT", path, _push(repository), headers, body)
            async with request as response:
                return await self._confirmed(response, digest)

        async def attempt() -> str:
            nonlocal tried
            if tried:
                # Distribution would tag what a full disk or a crash has left of the first try.
                await self.manifest_bytes(repository, await put(digest))
            tried = True
            return await put(tag)

        return await _retrying(attempt)

    async def delete_manifest(self, repository: str, digest: str) -> None:
        """Remove a manifest, if it is there, and with it every tag that names it."""

        async def attempt() -> None:
            path, scope = f"/v2/{repository}/manifests/{digest}", f"repository:{repository}:delete"
            async with self._transport.request("DELETE", path, scope) as response:
                if await self._expect(response, 202, 400, 404, 405) in (400, 405):
                    raise DeletionRefused(f"{self._name} does not allow deleting; enable that")

        try:
            await _retrying(attempt)
        except AccessDenied as error:
            raise DeletionRefused(str(error)) from None

    async def tags(self, repository: str, after: str = "", limit: int | None = None) -> list[str]:
        """In order."""

        async def page(target: str | URL) -> tuple[list[str], URL | None]:
            async with self._transport.request("GET", target, _pull(repository)) as response:
                body = await self._document(response, _MAX_TAG_PAGE_BYTES)
            if body is None and isinstance(target, str):
                return [], None
            listing = self._decode(body or b"", _Tags)
            if listing == _Tags():
                raise RegistryError(f"{self._name} sent a document that is not OCI's")
            link = response.links.get("next")
            following = self._transport.follow(response, str(link["url"])) if link else None
            return listing.tags or [], following

        tags: list[str] = []
        size = min(limit or _TAGS_PER_PAGE, _TAGS_PER_PAGE)
        target: str | URL = f"/v2/{repository}/tags/list?n={size}{after and f'&last={after}'}"
        for _ in range(_MAX_TAG_PAGES):
            more, following = await _retrying(functools.partial(page, target))
            tags += (tag for tag in more if tag > after)
            if following is None or (limit is not None and len(tags) >= limit):
                return sorted(tags)[:limit]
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

    async def put_blob(self, repository: str, blob: Descriptor, content: bytes | Path) -> None:
        """Upload a blob, unless it is there."""
        if not await self.has_blob(repository, blob.digest):
            await self.upload_blob(repository, blob, content)

    async def upload_blob(self, repository: str, blob: Descriptor, content: bytes | Path) -> None:
        start, scope = f"/v2/{repository}/blobs/uploads/", _push(repository)
        body = content if isinstance(content, bytes) else functools.partial(_file_pieces, content)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(blob.size)}

        # Always in two steps: some registries accept a single POST, and store nothing.
        async def attempt() -> None:
            async with self._transport.request("POST", start, scope) as response:
                await self._expect(response, 202)
                place = self._transport.follow(response, response.headers.get("Location"))
            joint = "&" if place.raw_query_string else "?"
            place = URL(f"{place}{joint}digest={blob.digest}", encoded=True)
            async with self._transport.request("PUT", place, scope, headers, body) as response:
                await self._confirmed(response, blob.digest)

        await _retrying(attempt)

    async def mount_blob(self, repository: str, digest: str, source: str) -> bool:
        """Whether the registry shared a blob of the repository `source`."""

        async def attempt() -> bool:
            path = f"/v2/{repository}/blobs/uploads/?mount={digest}&from={source}"
            scope = f"{_push(repository)} {_pull(source)}"
            async with self._transport.request("POST", path, scope) as response:
                return await self._expect(response, 201, 202) == 201

        return await _retrying(attempt)

    async def _rest(
        self, repository: str, blob: Descriptor, offset: int
    ) -> AsyncGenerator[bytes, None]:
        path = f"/v2/{repository}/blobs/{blob.digest}"
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        async with self._transport.request("GET", path, _pull(repository), headers) as response:
            if response.status == 404:
                raise Damaged(f"{await self._transport.refusal(response)} for {blob.digest}")
            skip = offset if await self._expect(response, 200, 206) == 200 else 0
            async for piece in response.content.iter_chunked(_PIECE_BYTES):
                if len(piece) > skip:
                    yield piece[skip:]
                skip = max(skip - len(piece), 0)

    async def _document(self, response: aiohttp.ClientResponse, limit_bytes: int) -> bytes | None:
        """None for a registry's own 404. That of a proxy in front of it says nothing."""
        missing = await self._expect(response, 200, 404) == 404
        body = await self._transport.read(response, limit_bytes)
        start = body[:64].lstrip()[:1]
        if start == b"<" or (missing and start not in (b"", b"{")):
            raise RegistryError(
                f"{self._name} answered {response.status} with a web page, not as OCI's "
                "registries do; check its URL, and any proxy in front of it"
            )
        return None if missing else body

    async def _expect(self, response: aiohttp.ClientResponse, *statuses: int) -> int:
        if response.status not in statuses:
            raise RegistryError(await self._transport.refusal(response))
        return response.status

    async def _confirmed(self, response: aiohttp.ClientResponse, digest: str) -> str:
        if response.status == 400:
            # Distribution says this while another writer is linking a blob that the manifest names.
            said = await self._transport.refusal(response)
            raise Unavailable(said) if "digest did not match" in said else RegistryError(said)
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
        return Damaged(f"{self._name} sent bytes that do not match {blob.digest}")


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
