"""Reads snapshots straight from a store's disk, with none of Hotseat's code."""

import json
import re

import zstandard

_TAG = re.compile(r"(\d+)-(\d+)|fence-(\d+)-\w+")
_RECORD = re.compile(rb"<witness (\w+) (\d{9})>")


class Store:
    def __init__(self, root):
        self._root = root

    def newest(self, repository):
        """The owner and count in the newest confirmed snapshot; () if it is empty or there is
        none; None while that cannot be told. Raises OSError or ValueError if it is damaged."""
        tags = self._tags(repository)
        places = {tag: _place(tag) for tag in tags if _TAG.fullmatch(tag)}
        if not places:
            return ()
        top = max(places, key=places.get)
        if top.startswith("fence") or not tags[top]:
            return None  # A save under a higher epoch's fence may have been refused.
        try:
            return self._record(repository, tags[top])
        finally:
            if self._tags(repository) != tags:
                raise Changed

    def _record(self, repository, digest):
        """A pack may still hold earlier records of the same line."""
        found = []
        for layer in json.loads(self._blob(repository, digest))["layers"]:
            if layer["mediaType"].endswith("+zstd"):
                pack = self._blob(repository, layer["digest"])
                text = zstandard.ZstdDecompressor().stream_reader(pack, read_across_frames=True)
                found += [(o.decode(), int(n)) for o, n in _RECORD.findall(text.read())]
        return max(found, key=lambda record: record[1], default=())


class Changed(Exception):
    """The tags changed while a snapshot was being read."""


class RegistryStore(Store):
    """`root` is the `rootdirectory` of a `distribution`."""

    def _repository(self, name):
        return self._root / "docker/registry/v2/repositories/hotseat" / name

    def _tags(self, repository):
        links = self._repository(repository).glob("_manifests/tags/*/current/link")
        try:
            return {link.parents[1].name: link.read_text() for link in links}
        except FileNotFoundError:
            raise Changed from None

    def _blob(self, repository, digest):
        name, own = digest.removeprefix("sha256:"), self._repository(repository)
        links = (own / f"{kind}/sha256/{name}/link" for kind in ("_layers", "_manifests/revisions"))
        if not any(link.exists() for link in links):
            raise FileNotFoundError(f"{repository} has no {digest}")
        return (
            self._root / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"
        ).read_bytes()


class FolderStore(Store):
    def _tags(self, repository):
        try:
            index = json.loads((self._root / repository / "index.json").read_bytes())
        except FileNotFoundError:
            return {}
        name = "org.opencontainers.image.ref.name"
        return {entry["annotations"][name]: entry["digest"] for entry in index["manifests"]}

    def _blob(self, repository, digest):
        return (self._root / repository / "blobs" / digest.replace(":", "/")).read_bytes()


def _place(tag):
    epoch, sequence, fenced = _TAG.fullmatch(tag).groups()
    return (int(fenced), -1) if fenced else (int(epoch), int(sequence))
