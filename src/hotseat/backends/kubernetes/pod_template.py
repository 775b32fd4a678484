"""Merging a pool's `podTemplate` into its pod."""

import copy
from typing import Any

from hotseat.model.errors import StartFailed

_OWN_PREFIX = "hotseat.dev/"
# Lists whose entries are matched by this field. Any other list is replaced whole.
_MATCHED_BY = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "env": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
}
# An entry of these has exactly one source, so two cannot be mixed.
_REPLACED_ENTRIES = ("volumes", "env")


def with_template(pod: dict[str, Any], template: dict[str, Any]) -> dict[str, Any]:
    """The pod with the template merged in. Raises StartFailed.

    The template has `metadata` and `spec`, and the fields of `spec` may also stand beside them.
    Mappings merge deeply, and null removes a field.
    """
    beside = copy.deepcopy(template)
    metadata = _mapping(beside.pop("metadata", None), "podTemplate.metadata")
    spec = _mapping(beside.pop("spec", None), "podTemplate.spec")
    _check_metadata(metadata)
    merged = {**pod, "metadata": _merge(pod["metadata"], metadata, "podTemplate.metadata")}
    for path, changes in (("podTemplate", beside), ("podTemplate.spec", spec)):
        _move_sidecars(changes, pod["spec"]["initContainers"], path)
        merged["spec"] = _merge(merged["spec"], changes, path)
    return merged


def _check_metadata(metadata: dict[str, Any]) -> None:
    for field, entries in metadata.items():
        path = f"podTemplate.metadata.{field}"
        if field not in ("labels", "annotations"):
            raise _mistake(f"{path} is Hotseat's to set; keep only labels and annotations")
        metadata[field] = _mapping(entries, path)
        for name in metadata[field]:
            if name.startswith(_OWN_PREFIX):
                raise _mistake(f"{path} has {name}, which is Hotseat's to set; remove it")


def _move_sidecars(changes: dict[str, Any], sidecars: list[dict[str, Any]], path: str) -> None:
    """A sidecar is listed under `initContainers`, where few would look for it."""
    names = [sidecar["name"] for sidecar in sidecars]
    containers = _entries(changes.get("containers"), "containers", f"{path}.containers")
    others = _entries(changes.get("initContainers"), "initContainers", f"{path}.initContainers")
    changes["containers"] = [entry for entry in containers if entry["name"] not in names]
    changes["initContainers"] = others + [entry for entry in containers if entry["name"] in names]


def _merge(base: dict[str, Any], changes: dict[str, Any], path: str) -> dict[str, Any]:
    merged = dict(base)
    for field, change in changes.items():
        old, here = merged.get(field), f"{path}.{field}"
        if change is None:
            merged.pop(field, None)
        elif isinstance(old, dict):
            merged[field] = _merge(old, _mapping(change, here), here)
        elif isinstance(old, list) and field in _MATCHED_BY:
            merged[field] = _merge_entries(old, _entries(change, field, here), field, here)
        else:
            merged[field] = change
    return merged


def _merge_entries(
    base: list[dict[str, Any]], changes: list[dict[str, Any]], field: str, path: str
) -> list[dict[str, Any]]:
    key = _MATCHED_BY[field]
    merged = {entry[key]: entry for entry in base}
    for change in changes:
        old = {} if field in _REPLACED_ENTRIES else merged.get(change[key], {})
        merged[change[key]] = _merge(old, change, f"{path}[{change[key]}]")
    return list(merged.values())


def _mapping(value: object, path: str) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise _mistake(f"{path} is not a mapping; write it as in a Pod")
    return value


def _entries(value: object, field: str, path: str) -> list[dict[str, Any]]:
    key = _MATCHED_BY[field]
    if value is None:
        return []
    if not isinstance(value, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get(key), str | int) for entry in value
    ):
        raise _mistake(
            f"{path} is not a list whose entries each have a {key}; write it as in a Pod"
        )
    return value


def _mistake(detail: str) -> StartFailed:
    return StartFailed("its pool's podTemplate cannot be used", detail)
