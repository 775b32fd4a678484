"""Applying manifests that name code on this machine."""

import dataclasses
import glob
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, Protocol, cast

from msgspec.structs import replace

from hotseat.client import unsaved
from hotseat.model.errors import InvalidInput
from hotseat.model.functions import Code, Function
from hotseat.model.manifest import MAX_MANIFEST_BYTES, Declared
from hotseat.model.reports import Applied, StoredCode
from hotseat.model.resources import KINDS, SOURCE_FILE, Resource, as_manifest
from hotseat.snapshots.code_pack import Entry, entries, pack

log = logging.getLogger(__name__)


class Target(Protocol):
    """The calls of the admin API that applying makes."""

    def find_code(self, sha256: str) -> StoredCode | None: ...

    def put_code(self, sha256: str, archive: IO[bytes]) -> StoredCode: ...

    def apply(self, manifest: bytes) -> list[Applied]: ...


class LocalCode(NamedTuple):
    path: str
    exclude: tuple[str, ...]


def local_code(resource: Resource) -> LocalCode | None:
    code = resource.spec.code if isinstance(resource, Function) else None
    return LocalCode(code.path, code.exclude) if code and code.path else None


def with_source(item: Declared, file: str | None) -> Declared:
    """Name the file whose losing this resource makes `hotseat up` delete it, or none."""
    metadata = item.resource.metadata
    annotations = {k: v for k, v in metadata.annotations.items() if k != SOURCE_FILE}
    if file is not None:
        annotations[SOURCE_FILE] = file
    resource = replace(item.resource, metadata=replace(metadata, annotations=annotations))
    return dataclasses.replace(item, resource=resource)


class Applier:
    """Uploads code, then applies. Code that has not changed is not packed again."""

    def __init__(self, skip: Sequence[Path]) -> None:
        self._skip = skip
        self._packed: dict[LocalCode, tuple[list[Entry], StoredCode]] = {}

    def list_code(self, code: LocalCode) -> list[Entry]:
        return entries(Path(code.path), self._exclusions(code), self._skip)

    def _exclusions(self, code: LocalCode) -> list[str]:
        """Packing skips only folders, so a file that is to be skipped becomes a pattern."""
        root = os.path.realpath(code.path)
        inside = [path for path in self._skip if path.is_relative_to(root) and path.is_file()]
        return [*code.exclude, *(f"/{glob.escape(str(p.relative_to(root)))}" for p in inside)]

    def check(self, declared: Sequence[Declared]) -> dict[LocalCode, list[Entry]]:
        """The files of all code that is named, or InvalidInput with each mistake's place."""
        found: dict[LocalCode, list[Entry]] = {}
        mistakes = []
        for item in declared:
            if (code := local_code(item.resource)) and code not in found:
                try:
                    found[code] = self.list_code(code)
                except InvalidInput as error:
                    mistakes.append(item.mistake("spec.code.path", str(error)))
        if mistakes:
            raise InvalidInput("\n".join(mistakes))
        return found

    def apply(self, admin: Target, declared: Sequence[Declared]) -> list[Applied]:
        """Every mistake that the server could find is found before anything is applied."""
        self._packed = {
            code: (files, self._upload(admin, code, files))
            for code, files in self.check(declared).items()
        }
        for item in declared:
            self._warn_of_unsaved(item.resource)
        resources = [self._with_digest(item.resource) for item in declared]
        resources.sort(key=lambda resource: KINDS.index(type(resource)))
        return [applied for batch in list(_batches(resources)) for applied in admin.apply(batch)]

    def _warn_of_unsaved(self, resource: Resource) -> None:
        code = local_code(resource)
        if code and isinstance(resource, Function) and resource.spec.stateful:
            for sign in unsaved.signs(Path(code.path), self._packed[code][0]):
                log.warning("%s: %s", resource.title, sign)

    def _upload(self, admin: Target, code: LocalCode, files: list[Entry]) -> StoredCode:
        before, stored = self._packed.get(code, (None, None))
        if files == before and stored and admin.find_code(stored.sha256):
            return stored
        with tempfile.TemporaryFile() as archive:
            exclude = self._exclusions(code)
            sha256 = pack(Path(code.path), exclude, self._skip, cast(BinaryIO, archive))
            archive.seek(0)
            return admin.find_code(sha256) or admin.put_code(sha256, archive)

    def _with_digest(self, resource: Resource) -> Resource:
        code = local_code(resource)
        if code is None or not isinstance(resource, Function) or resource.spec.code is None:
            return resource
        stored = self._packed[code][1]
        uploaded = replace(resource.spec.code, sha256=stored.sha256)
        if stored.oci:
            uploaded = Code(oci=stored.oci, python_path=uploaded.python_path)
        return replace(resource, spec=replace(resource.spec, code=uploaded))


def _batches(resources: Iterable[Resource]) -> Iterator[bytes]:
    """Manifests that each stay within the limit, which many files together may pass."""
    batch: list[bytes] = []
    size = 2
    for resource in resources:
        text = json.dumps(as_manifest(resource), ensure_ascii=False, separators=(",", ":")).encode()
        if len(text) + 3 > MAX_MANIFEST_BYTES:
            raise InvalidInput(f"{resource.title} is past the limit of 4 MiB; use code.path")
        if size + len(text) + 1 > MAX_MANIFEST_BYTES:
            yield b"[%b]" % b",".join(batch)
            batch, size = [], 2
        batch.append(text)
        size += len(text) + 1
    if batch:
        yield b"[%b]" % b",".join(batch)
