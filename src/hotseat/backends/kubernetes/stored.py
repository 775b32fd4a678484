"""Reading a stored resource, which `kubectl` may have written without Hotseat's checks."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from hotseat.backends.kubernetes.decoding import decode
from hotseat.backends.kubernetes.objects import Custom
from hotseat.model import manifest
from hotseat.model.declared import API_VERSION, Metadata
from hotseat.model.errors import InvalidInput
from hotseat.model.pools import Pool
from hotseat.model.resources import Resource
from hotseat.model.values import from_plain, to_plain, without_defaults

# Lists the labels and annotations that `write` set, as those alone are its to remove.
OWN_KEYS = "hotseat.dev/own-keys"
# On the cached form of a resource whose stored spec is invalid. It also makes that form differ
# from every manifest, so that applying the last valid one again is not taken for no change.
INVALID = "hotseat.dev/invalid"

_HIDDEN = (OWN_KEYS, INVALID, "kubectl.kubernetes.io/last-applied-configuration")
_SOURCE = "stored.json"
_SPEC = msgspec.json.Decoder(dict[str, Any])

Place = tuple[str | int, ...]


def read_resource(kind: type[Resource], stored: Custom) -> Resource:
    """Canonical and checked, with relative paths left as written. Raises InvalidInput."""
    spec = decode(_SPEC, msgspec.json.encode(stored.spec))
    relative = dict(_relative_paths(spec))
    for place, path in relative.items():
        _set(spec, place, f"/{path}")
    document = {
        "apiVersion": API_VERSION,
        "kind": kind.__name__,
        "metadata": {"name": stored.key.name, "namespace": stored.key.namespace},
        "spec": spec,
    }
    (declared,) = manifest.read(msgspec.json.encode(document), _SOURCE, None)
    resource = declared.resource
    if relative:
        spec = to_plain(resource.spec)
        for place, path in relative.items():
            _set(spec, place, path)
        resource = replace(resource, spec=from_plain(spec, type(resource.spec)))
    return resource


def last_good(kind: type[Resource], stored: Custom) -> Resource | None:
    """For a controller that never saw a valid spec. Only a pool's status holds a whole one."""
    if kind is Pool and (version := stored.status.get("lastGood")):
        with contextlib.suppress(InvalidInput):
            return read_resource(kind, replace(stored, spec=version["spec"]))
    return None


def explain(mistakes: str) -> str:
    """The reader's message, without the place in a file that does not exist."""
    return "\n".join(line.removeprefix(f"{_SOURCE}:1: ") for line in mistakes.splitlines())


def brought_up_to_date(resource: Resource, stored: Custom, mistakes: str | None) -> Resource:
    """This resource's spec, with all the rest as it is stored."""
    given = stored.metadata
    annotations = {k: v for k, v in given.annotations.items() if k not in _HIDDEN}
    metadata = Metadata(
        name=given.name,
        namespace=given.namespace,
        labels=given.labels,
        annotations=annotations | ({INVALID: mistakes} if mistakes else {}),
        uid=given.uid,
        resource_version=given.resource_version,
        generation=given.generation,
        creation_timestamp=given.creation_timestamp,
        deletion_timestamp=given.deletion_timestamp,
        finalizers=given.finalizers,
    )
    try:
        status: object = from_plain(stored.status, type(resource.status))
    except msgspec.ValidationError:
        status = type(resource.status)()
    return replace(resource, metadata=metadata, status=status)


def status_form(status: msgspec.Struct) -> dict[str, Any]:
    """Zeros are kept, for `kubectl get` to show."""
    values = {f.encode_name: getattr(status, f.name) for f in msgspec.structs.fields(status)}
    return {name: without_defaults(value) for name, value in values.items() if value is not None}


def merged_metadata(given: Metadata, stored: Custom | None) -> dict[str, dict[str, str]]:
    """The labels and annotations to store: those given, and those that others have set."""
    labels, annotations = (
        (stored.metadata.labels, stored.metadata.annotations) if stored else ({}, {})
    )
    try:
        owned = msgspec.json.decode(annotations.get(OWN_KEYS, "{}"), type=dict[str, list[str]])
    except msgspec.DecodeError:
        owned = {}
    merged, owning = {}, {}
    for section, wanted, present in (
        ("labels", given.labels, labels),
        ("annotations", given.annotations, annotations),
    ):
        own = owned.get(section, [])
        merged[section] = {k: v for k, v in present.items() if k not in own} | wanted
        if keys := sorted(k for k, v in wanted.items() if k in own or present.get(k) != v):
            owning[section] = keys
    merged["annotations"].pop(OWN_KEYS, None)
    if owning:
        merged["annotations"][OWN_KEYS] = msgspec.json.encode(owning).decode()
    return merged


def _relative_paths(spec: dict[str, Any]) -> Iterator[tuple[Place, str]]:
    paths: list[tuple[Place, object]] = [
        (("python",), spec.get("python")),
        (("workingDir",), spec.get("workingDir")),
        (("code", "path"), spec.get("code", {}).get("path")),
        *((("envFrom", i, "file"), s.get("file")) for i, s in enumerate(spec.get("envFrom", ()))),
    ]
    for place, path in paths:
        if isinstance(path, str) and path and not os.path.isabs(path):
            yield place, path


def _set(tree: Any, place: Place, value: str) -> None:
    for step in place[:-1]:
        tree = tree[step]
    tree[place[-1]] = value
